//! `settled eval`: the same engine over a file of patches, settling after each, with no broker.

use super::input::Source;
use super::output::{self, Output};
use super::receipt::{Accepted, Rejection};
use super::rules::Checked;
use super::{Context, Error};
use crate::local::{LocalSpace, Published};
use crate::log::Topic;
use clap::builder::FalseyValueParser;
use jiff::Timestamp;
use serde_json::json;
use std::io::{BufRead, BufReader};

#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines, one patch a line, or - for standard input
    patches: Source,
    /// The rules file
    #[arg(long, env = "SETTLED_RULES", value_name = "FILE")]
    rules: Source,
    /// What the clock says throughout, such as 2027-01-02T10:00:00Z [default: now]
    #[arg(long, env = "SETTLED_AT", value_name = "TIME")]
    at: Option<Timestamp>,
    /// After the last patch, move the clock to this time and settle what falls due
    #[arg(long, env = "SETTLED_UNTIL", value_name = "TIME")]
    until: Option<Timestamp>,
    /// Print these records instead of bare consistent events, each as {"topic", "key", "value"}
    #[arg(long, env = "SETTLED_TOPICS", value_delimiter = ',')]
    topics: Vec<Shown>,
    /// Fail if any patch is rejected, and not only if all are
    #[arg(long, env = "SETTLED_STRICT", value_parser = FalseyValueParser::new())]
    strict: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shown {
    Changelog,
    Receipts,
    Early,
    Consistent,
    Projections,
}

impl Shown {
    fn covers(self, topic: Topic) -> bool {
        matches!(
            (self, topic),
            (Self::Changelog, Topic::Changelog)
                | (Self::Receipts, Topic::Receipts)
                | (Self::Early, Topic::Early)
                | (Self::Consistent, Topic::Consistent)
                | (Self::Projections, Topic::Projection(_))
        )
    }
}

pub fn run(args: Args, context: &mut Context) -> Result<(), Error> {
    let (rules, out) = (Checked::read(&args.rules, &context.extensions)?, &mut context.out);
    let mut lines = BufReader::with_capacity(256 << 10, args.patches.open()?);
    let mut space = LocalSpace::new(context.extensions.clone(), args.at.unwrap_or_else(Timestamp::now))?;
    print(&space.apply_rules(&rules.text)?, &args.topics, out)?;

    let (mut line, mut patches, mut rejected) = (Vec::new(), 0, 0);
    for number in 1_u64.. {
        // Whoever feeds a pipe one patch at a time sees its events before the next.
        if !lines.buffer().contains(&b'\n') {
            out.flush()?;
        }
        line.clear();
        if lines.read_until(b'\n', &mut line).map_err(|cause| args.patches.unreadable(cause))? == 0 {
            break;
        }
        let patch = line.trim_ascii_end();
        if patch.is_empty() {
            continue;
        }
        patches += 1;
        match print(&space.patch(patch)?, &args.topics, out) {
            Err(Error::Rejected(rejection)) => {
                rejected += 1;
                report(&args.patches, number, &rejection, out)?;
            }
            printed => printed?,
        }
    }
    if let Some(until) = args.until {
        print(&space.advance_to(until)?, &args.topics, out)?;
    }
    if rejected > 0 && (args.strict || rejected == patches) {
        return Err(Error::SomeRejected { name: args.patches.to_string(), rejected, patches });
    }
    Ok(())
}

/// Prints what one request published. If it was rejected, that is the error.
fn print(records: &[Published], shown: &[Shown], out: &mut Output) -> Result<(), Error> {
    let mut outcome = Ok(());
    for Published { topic, key, value, .. } in records {
        match (topic, value) {
            (Topic::Consistent, Some(event)) if shown.is_empty() => out.line(event)?,
            (Topic::Receipts, Some(receipt)) => outcome = Accepted::read(receipt).map(drop),
            _ => {}
        }
        if shown.iter().any(|shown| shown.covers(*topic)) {
            out.record(*topic, key, value.as_deref())?;
        }
    }
    outcome
}

fn report(file: &Source, line: u64, Rejection { code, message }: &Rejection, out: &mut Output) -> Result<(), Error> {
    // On a terminal, the rejection then stands among the events where it happened.
    out.flush()?;
    // The parser saw this line alone.
    let message = message.replace(" at line 1 column ", " at column ");
    match out.json {
        true => output::note(json!({"line": line, "status": "rejected", "code": code, "message": message})),
        false => output::note(format_args!("{file}: line {line}: rejected as {code}: {message}")),
    }
    Ok(())
}
