//! `settled reshard`: changes the number of shards.

use super::output::count;
use super::run::{memory_bytes, start_logs};
use super::{Context, Error};
use crate::worker;
use clap::value_parser;
use serde_json::json;
use std::path::PathBuf;
use tracing_subscriber::filter::LevelFilter;

#[derive(clap::Args)]
pub struct Args {
    /// The number of shards that the space is to have
    #[arg(long, env = "SETTLED_SHARDS", value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    shards: u32,
    /// Room for the old shards' state and one new shard's; a stopped instance's directory saves a restore
    #[arg(long, env = "SETTLED_DATA_DIR", value_name = "DIR")]
    data_dir: PathBuf,
    /// The memory that the process may use
    #[arg(long, env = "SETTLED_MEMORY", value_name = "SIZE", default_value = "1GiB", value_parser = memory_bytes)]
    memory: usize,
}

pub fn run(Args { shards, data_dir, memory }: Args, context: &mut Context) -> Result<(), Error> {
    start_logs(LevelFilter::INFO, context.out.json);
    let settings = context.connection.settings()?;
    let options = worker::Options {
        data_dir: Some(data_dir),
        memory_bytes: memory,
        extensions: context.extensions.clone(),
        ..worker::Options::default()
    };
    let (before, space) = (worker::reshard(&settings, shards, &options)?.shards, &settings.space);
    context.out.either(
        format_args!("The space {space} has {}, and had {before}.", count(shards as usize, "shard")),
        json!({"space": space, "shards": shards, "previousShards": before}),
    )
}
