//! `settled init`: creates a space's topics, or checks the ones it has.

use super::output::count;
use super::{Context, Error};
use crate::log::{Layout, Topic, Wanted};
use clap::value_parser;
use serde_json::json;

/// How a new space is divided. `run` takes these too.
#[derive(clap::Args)]
#[group(id = "layout")]
pub struct Args {
    /// Partitions of each topic that is keyed by entity, in a new space [default: 6]
    #[arg(long, env = "SETTLED_PARTITIONS", value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    partitions: Option<u32>,
    /// Shards among which instances divide the work, in a new space [default: 1]
    #[arg(long, env = "SETTLED_SHARDS", value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    shards: Option<u32>,
    /// Replicas of each new topic [default: 3, or every broker if there are fewer]
    #[arg(long, env = "SETTLED_REPLICATION", value_name = "N", value_parser = value_parser!(u32).range(1..=32_767))]
    replication: Option<u32>,
}

impl From<Args> for Wanted {
    fn from(Args { partitions, shards, replication }: Args) -> Self {
        Self { partitions, shards, replication }
    }
}

pub fn run(args: Args, context: &mut Context) -> Result<(), Error> {
    let client = context.connection.client()?;
    let Layout { partitions, shards } = client.log().init(args.into())?;
    let space = client.log().space();
    context.out.either(
        format_args!(
            "The space {space} is ready, with {} and {}. Patches go to {}.",
            count(partitions as usize, "partition"),
            count(shards as usize, "shard"),
            Topic::Patches.name(space),
        ),
        json!({
            "space": space, "partitions": partitions, "shards": shards,
            "topics": Topic::FIXED.map(|topic| client.log().name(topic)),
        }),
    )
}
