//! `1mcp init`.

use std::process::ExitCode;

use onemcp_config::Options;

use crate::cli::output::print_line;

#[derive(clap::Args)]
pub struct Args {
    /// Only write the JSON Schema that the config points to, as after a clone or an upgrade
    #[arg(long)]
    schema: bool,
}

pub async fn run(args: Args, options: Options) -> anyhow::Result<ExitCode> {
    if args.schema {
        print_line!("Wrote {}.", onemcp_config::write_schema(&options)?.display());
    } else {
        print_line!("Wrote {}.", onemcp_config::init(&options)?.display());
        print_line!(
            "Add servers with `1mcp mcp add` or `1mcp mcp import`. Keep .1mcp/ and .mcp.local.json out of git."
        );
    }
    Ok(ExitCode::SUCCESS)
}
