//! Prints the pages on which visits start, from the output directory given as the argument.

use std::env;

use sessionize_report::{Error, Options, Question, Reader};

fn main() -> Result<(), Error> {
    let Some(out) = env::args_os().nth(1) else {
        println!("Give the directory that `sessionize run` wrote, as in sessionize-out.");
        return Ok(());
    };
    let question =
        Question::parse("visits", [("by", "landing_path"), ("measures", "visits,bounces")])?;
    println!("{}", Reader::new(out, Options::default()).ask(&question)?);
    Ok(())
}
