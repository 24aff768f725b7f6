//! Sizes at which a cost that grows with history, or recursion that grows with the data, would show.

use crate::space::{Output, link};
use crate::stepper::Stepper;
use serde_json::{Value, json};
use std::time::Instant;

#[test]
fn a_million_transfers_never_unbalance_the_books_and_the_last_cost_no_more_than_the_first() {
    const ACCOUNTS: usize = 10;
    let mut space = Stepper::with_rules(include_str!("../../benches/workloads/ledger.yaml"));
    let accounts = (0..ACCOUNTS).map(|key| (format!("account/{key}"), json!({"bank": link("bank/b")})));
    space.patch(json!({"bank/b": {"name": "B"}})).patch(accounts.collect::<Value>()).settle();

    let (mut rng, mut expected, mut published) = (fastrand::Rng::with_seed(1), [0_i64; ACCOUNTS], [0; ACCOUNTS]);
    let mut costs = Vec::new();
    for tenth in 0..10 {
        let (started, state_bytes, mut evaluations) = (Instant::now(), space.state_bytes, 0);
        for step in 0..100 {
            for transfer in 0..1_000 {
                let (from, to, amount) = (rng.usize(..ACCOUNTS), rng.usize(..ACCOUNTS), rng.i64(100..1_000));
                expected[from] -= amount;
                expected[to] += amount;
                let fields = format!(r#"{{"from": {from}, "to": {to}, "amount": {amount}}}"#);
                space.patch(format!(r#"{{"transfer/{tenth}{step:02}{transfer:03}": {fields}}}"#));
            }
            let mut output = space.settle();
            evaluations += output.evaluations.values().sum::<u64>();
            output.records.retain(|record| !record.key.starts_with("transfer/"));
            assert_eq!(output.parts("/derived/books/total")["bank/b"], 0);
            let balances = output.parts("/derived/balance/amount");
            published =
                std::array::from_fn(|key| balances[format!("account/{key}")].as_i64().unwrap_or(published[key]));
            assert_eq!((published, published.iter().sum::<i64>()), (expected, 0));
        }
        println!(
            "tenth {tenth}: {:?}, {evaluations} evaluations, {} bytes",
            started.elapsed(),
            space.state_bytes - state_bytes
        );
        costs.push((evaluations, space.state_bytes - state_bytes));
    }
    let (first, last) = (costs[0], costs[9]);
    assert!(last.0 <= first.0, "{costs:?}");
    // A transfer's row holds three transaction numbers, which take a byte more each from 2^12 and from 2^18 on.
    assert!(last.1 <= first.1 + 4 * 100_000, "{costs:?}");
}

const LINKS: u64 = 100_000;
const DEPTH: &str = "rules: [{calculate: chain, for: node, fields: {depth: self.?up.?chain.?depth.orValue(0) + 1}}]";

fn id(number: u64) -> String {
    format!("node/{number:06}")
}

fn add(space: &mut Stepper, number: u64) {
    space.patch(json!({id(number): {"up": link(&id(number - 1))}}));
}

fn assert_every_depth(output: &Output) {
    let expected: Value = (1..=LINKS).map(|number| (id(number), number)).collect();
    assert!(output.parts("/derived/chain/depth") == expected);
}

fn close_and_open(space: &mut Stepper) {
    let output = space.patch(json!({id(1): {"up": link(&id(LINKS))}})).settle();
    let errors = output.parts("/errors/chain");
    let root = errors[id(1)].as_str().unwrap();
    assert!(root.contains("cycle"), "{root}");
    let passed_on = format!("chain of {} failed: {root}", id(1));
    assert!((2..=LINKS).all(|number| errors[id(number)] == passed_on));
    assert!(output.evaluations["chain"] <= 2 * LINKS, "{}", output.evaluated());

    let output = space.patch(json!({id(1): {"up": link(&id(0))}})).settle();
    assert_every_depth(&output);
    assert!(output.evaluations["chain"] <= 2 * LINKS, "{}", output.evaluated());
}

#[test]
fn a_long_chain_built_from_its_root_settles_closes_into_a_loop_and_opens() {
    let (mut space, mut output) = (Stepper::with_rules(DEPTH), Output::default());
    for number in 1..=LINKS {
        add(&mut space, number);
        if number % 1_000 == 0 {
            let step = space.settle();
            assert_eq!(step.evaluated(), "chain 1000");
            output.records.extend(step.records);
        }
    }
    assert_every_depth(&output);
    close_and_open(&mut space);
}

#[test]
fn a_long_chain_built_from_its_leaf_settles_closes_into_a_loop_and_opens() {
    let mut space = Stepper::with_rules(DEPTH);
    (1..=LINKS).rev().for_each(|number| add(&mut space, number));
    let output = space.settle();
    assert_every_depth(&output);
    assert_eq!(output.evaluations["chain"], LINKS);
    close_and_open(&mut space);
}

#[test]
fn the_leaf_of_a_long_chain_overtakes_a_change_to_its_root() {
    let mut space = Stepper::with_rules(DEPTH);
    (1..=LINKS).for_each(|number| add(&mut space, number));
    space.settle();
    space.patch(json!({id(0): {"name": "root"}})).step(0);
    let output = space.patch(json!({id(LINKS): {"name": "leaf"}})).step(0);
    assert_eq!(output.parts("/derived/chain/depth")[id(LINKS)], LINKS + 1);
}
