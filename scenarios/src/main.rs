//! The programs that the tests and benchmarks of `coretally model` run. They share one binary,
//! because each build for the model is slow.

mod answers;
mod faults;
mod measured;
mod pairs;
mod sharing;
mod single;

fn main() -> Result<(), coretally::Error> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["answers"] => answers::run(),
        ["echo", ref words @ ..] => println!("{words:?}"),
        ["fault", name] => faults::run(name),
        ["pair", name] => pairs::run(name)?,
        ["pairs"] => pairs::list(),
        ["placements"] => measured::placements()?,
        ["regions"] => measured::regions()?,
        ["sharing", name] => sharing::run(name),
        ["single", name] => single::run(name),
        ["stream", memory] => measured::stream(memory.parse()?)?,
        _ => panic!("no scenario is called {arguments:?}"),
    }
    Ok(())
}
