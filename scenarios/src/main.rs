//! The programs that the tests and benchmarks of `coretally model` run. They share one binary,
//! because each build for the model is slow.

mod answers;
mod faults;
mod layouts;
mod pages;
#[cfg(feature = "pairs")]
mod pairs;
mod sharing;
mod single;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod threads;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["answers"] => answers::run(),
        ["echo", ref words @ ..] => println!("{words:?}"),
        ["fault", name] => faults::run(name),
        ["layout", name, padding, turns] => layouts::run(name, padding, turns),
        ["pages"] => pages::run(),
        #[cfg(feature = "pairs")]
        ["pair", name] => pairs::run(name).expect("a comparison"),
        #[cfg(feature = "pairs")]
        ["pairs"] => pairs::list(),
        ["sharing", name] => sharing::run(name),
        ["single", name] => single::run(name),
        #[cfg(target_arch = "x86_64")]
        ["threads", name] => threads::run(name),
        _ => panic!("no scenario is called {arguments:?}"),
    }
}
