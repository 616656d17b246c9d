//! The `rankwise` command. Results go to standard output; summaries and progress go to standard
//! error.

mod audit;
mod backup;
mod connection;
mod delivery;
mod description;
mod documents;
mod environment;
mod exec;
mod given;
mod hook;
mod identity;
mod input;
mod job;
mod machine;
mod machines;
mod network;
mod on_node;
mod output;
mod place;
mod profile;
mod report;
mod rules;
mod run;
mod select;
mod settings;
mod shares;
mod stats;
mod step_report;
mod summary;
mod tokens;
mod traffic;
mod with_library;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Places MPI ranks on cores so that their traffic travels as little as it can, and delivers tuned
/// rules for their collectives.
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
  rankwise machine import cluster /etc/slurm
  rankwise profile -- mpirun ./myapp
  rankwise compare -- mpirun ./myapp
  rankwise run -- mpirun ./myapp
  rankwise place --machine cluster --traffic myapp --nodes 'cn[01-16]' --format rankfile --output ranks.txt
  rankwise place --machine-file cluster.json --traffic myapp.mtx.gz
  rankwise rules put site tuned.conf
  rankwise exec --rules site -- mpirun ./myapp";

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Run>),
    Compare(Box<run::compare::Compare>),
    Place(place::Place),
    Score(place::Score),
    Select(select::Select),
    Profile(profile::Profile),
    #[command(subcommand)]
    Machine(machines::MachineCommand),
    #[command(subcommand)]
    Traffic(documents::TrafficCommand),
    #[command(subcommand)]
    Rules(Box<rules::RulesCommand>),
    Exec(exec::Exec),
    Stats(stats::Stats),
    InstallHook(hook::Install),
    Bind(on_node::Bind),
    #[command(hide = true)]
    Preload(on_node::Preload),
    #[command(hide = true)]
    Probe(on_node::Probe),
    #[command(hide = true)]
    HydraProxy(on_node::HydraProxy),
    Routes(network::routes::Routes),
    Links(network::placed::Links),
    Simulate(network::simulate::Simulate),
    WhatIf(network::placed::WhatIf),
    #[command(subcommand)]
    Bgq(network::bgq::BgqCommand),
    #[command(subcommand)]
    Token(tokens::TokenCommand),
    /// Say whom the daemon takes you for
    Whoami,
    Audit(audit::Audit),
    Backup(backup::Backup),
    Restore(backup::Restore),
    /// Print the completions for a shell
    Completions {
        shell: clap_complete::Shell,
    },
    /// Write the manual pages to a folder
    #[command(hide = true)]
    Manual {
        folder: std::path::PathBuf,
    },
}

fn main() -> ExitCode {
    if let Some(status) = hook::run_if_called() {
        return status;
    }
    let Arguments { command, daemon, json } = Arguments::parse();
    let succeeded = |()| ExitCode::SUCCESS;
    let outcome = match command {
        Command::Place(command) => command.run(&daemon, json).map(succeeded),
        Command::Score(command) => command.run(&daemon, json).map(succeeded),
        Command::Machine(command) => command.run(&daemon, json).map(succeeded),
        Command::Traffic(command) => command.run(&daemon, json).map(succeeded),
        Command::Routes(command) => command.run(&daemon, json).map(succeeded),
        Command::Links(command) => command.run(&daemon, json).map(succeeded),
        Command::Simulate(command) => command.run(&daemon, json).map(succeeded),
        Command::WhatIf(command) => command.run(&daemon, json).map(succeeded),
        Command::Bgq(command) => command.run(&daemon, json).map(succeeded),
        Command::Select(command) => command.run(&daemon, json).map(succeeded),
        Command::Token(command) => command.run(&daemon, json).map(succeeded),
        Command::Whoami => tokens::who_am_i(&daemon, json).map(succeeded),
        Command::Stats(command) => command.run(&daemon, json).map(succeeded),
        Command::InstallHook(command) => command.run().map(succeeded),
        Command::Audit(command) => command.run(&daemon, json).map(succeeded),
        Command::Backup(command) => command.run(&daemon, json).map(succeeded),
        Command::Restore(command) => command.run(&daemon, json).map(succeeded),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "rankwise", &mut script);
            output::write(None, |out| out.write_all(&script)).map(succeeded)
        }
        Command::Manual { folder } => clap_mangen::generate_to(Arguments::command(), folder)
            .map(succeeded)
            .map_err(Into::into),
        Command::Probe(command) => command.run().map(succeeded),
        Command::HydraProxy(command) => command.run(),
        Command::Run(command) => command.run(&daemon, json),
        Command::Compare(command) => command.run(&daemon, json),
        Command::Preload(command) => Ok(command.run()),
        Command::Bind(command) => command.run(),
        Command::Profile(command) => command.run(&daemon, json),
        Command::Rules(command) => command.run(&daemon, json),
        Command::Exec(command) => command.run(&daemon, json),
    };
    outcome.unwrap_or_else(|error| {
        output::tell(&format!("rankwise: {error:#}"));
        ExitCode::FAILURE
    })
}
