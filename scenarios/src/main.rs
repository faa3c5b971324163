//! The programs that the tests and benchmarks of `coretally model` run. They share one binary,
//! because each build for the model is slow.

mod answers;
#[allow(unsafe_code)]
mod c_threads;
mod faults;
mod inlined;
mod layouts;
mod locks;
mod pages;
#[cfg(feature = "pairs")]
mod pairs;
#[allow(unsafe_code)]
mod pool;
#[allow(unsafe_code)]
mod published;
mod sharing;
mod single;
#[cfg(feature = "pairs")]
mod streams;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod threads;
#[allow(unsafe_code)]
mod waits;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["answers"] => answers::run(),
        ["c-threads", name] => c_threads::run(name),
        ["echo", ref words @ ..] => println!("{words:?}"),
        ["fault", name] => faults::run(name),
        ["inlined"] => inlined::run(),
        ["layout", name, padding, turns] => layouts::run(name, padding, turns),
        ["locks"] => locks::run(),
        ["pages"] => pages::run(),
        #[cfg(feature = "pairs")]
        ["pair", name] => pairs::run(name).expect("a comparison"),
        #[cfg(feature = "pairs")]
        ["pairs"] => pairs::list(),
        ["pool", ref words @ ..] => pool::run(words),
        ["published", name, ref lists @ ..] => published::run(name, lists),
        ["sharing", name] => sharing::run(name),
        ["single", name] => single::run(name),
        #[cfg(feature = "pairs")]
        ["streams"] => streams::run().expect("a run"),
        #[cfg(target_arch = "x86_64")]
        ["threads", name] => threads::run(name),
        ["waits", name] => waits::run(name),
        _ => panic!("no scenario is called {arguments:?}"),
    }
}
