//! What a command prints, and why it fails.

use std::io::{self, Write};

use breakerbox_config::Problem;

/// Why a command stopped, as the user is told.
#[derive(Debug)]
pub(crate) enum CommandError {
    /// Something is wrong with a file, a server or the environment.
    Input(String),
    /// The command was called wrongly.
    Usage(String),
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no failure.
pub(crate) fn print(text: &str) -> Result<(), CommandError> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(CommandError::Input(
            format!("cannot write the output: {error}"),
        )),
        _ => Ok(()),
    }
}

/// Prints the problems of the simulator's input files, and fails if any is an error.
pub(crate) fn show_problems(problems: &[Problem], files: &str) -> Result<(), CommandError> {
    problems.iter().for_each(|problem| eprintln!("{problem}"));
    if problems.iter().any(Problem::is_error) {
        let message = format!("{files} has errors, so nothing was simulated");
        return Err(CommandError::Input(message));
    }
    Ok(())
}
