//! The `rankwise` command. Results go to standard output; summaries and progress go to standard error.

mod connection;
mod documents;
mod input;
mod job;
mod output;
mod summary;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Places MPI ranks on cores so that their traffic travels as little as it can.
#[derive(Parser)]
#[command(name = "rankwise", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    daemon: connection::Daemon,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  rankwise machine put cluster cluster.json
  rankwise traffic put myapp profile/
  rankwise place --machine cluster --traffic myapp --nodes 'cn[01-16]' --format rankfile --output ranks.txt
  rankwise place --machine-file cluster.json --traffic myapp.mtx.gz";

#[derive(Subcommand)]
enum Command {
    Place(job::Place),
    Score(job::Score),
    #[command(subcommand)]
    Machine(documents::MachineCommand),
    #[command(subcommand)]
    Traffic(documents::TrafficCommand),
}

fn main() -> ExitCode {
    let Arguments { command, daemon, json } = Arguments::parse();
    let outcome = match command {
        Command::Place(command) => command.run(&daemon, json),
        Command::Score(command) => command.run(&daemon, json),
        Command::Machine(command) => command.run(&daemon, json),
        Command::Traffic(command) => command.run(&daemon, json),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::tell(&format!("rankwise: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
