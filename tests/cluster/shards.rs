//! Instances share the shards, and a spare one stands by.

use crate::support::{Instance, Space, disk, eventually, load};
use crate::traffic::Traffic;
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// The shards that each instance runs, once they have these numbers of them.
fn await_shares<const N: usize>(instances: [&Instance; N], counts: [usize; N]) -> [BTreeSet<u32>; N] {
    eventually(&format!("the shards to be shared as {counts:?}"), || {
        let shares = instances.map(|instance| {
            let runs = |shard: &u32| instance.metric(&format!("settled_head_transaction{{shard=\"{shard}\"")).is_some();
            (0..4).filter(runs).collect::<BTreeSet<_>>()
        });
        let mut found = shares.each_ref().map(BTreeSet::len);
        found.sort_unstable();
        (found == counts && shares.iter().flatten().collect::<BTreeSet<_>>().len() == 4).then_some(shares)
    })
}

fn starts(instance: &Instance) -> usize {
    instance.logs().matches("running the shard").count()
}

#[test]
fn as_few_shards_as_possible_move_when_an_instance_joins_or_leaves() {
    let (space, disks) = (Space::with_layout(8, 4), [(); 3].map(|()| disk()));
    let traffic = Traffic::new(&space, 1);
    let a = space.start(&disks[0]);
    let _b = traffic.during(|| {
        await_shares([&a], [4]);
        let b = space.start(&disks[1]);
        let two = await_shares([&a, &b], [2, 2]);
        let c = space.start(&disks[2]);
        let three = await_shares([&a, &b, &c], [1, 1, 2]);
        assert!(three[0].is_subset(&two[0]) && three[1].is_subset(&two[1]), "{two:?} became {three:?}");
        assert_eq!([&a, &b, &c].map(starts), [4, 2, 1]);

        c.stop();
        assert_eq!(await_shares([&a, &b], [2, 2]), two);
        assert_eq!(starts(&a) + starts(&b), 7);
        b
    });
    space.check(&traffic.sent());
}

#[test]
fn a_standby_takes_over_without_a_restore_after_a_kill_and_after_a_stop() {
    let (space, disks) = (Space::with_layout(3, 1), [(); 2].map(|()| disk()));
    let mut owner = space.start(&disks[0]);
    space.apply(load::RULES);
    for round in 0..2 {
        let standby = space.start(&disks[1 - round as usize]);
        assert_eq!(standby.metric(r#"settled_shards{role="standby""#), Some(1.0));
        load::send(&space, round * 4_000..round * 4_000 + 3_990);
        space.settle();
        standby.await_metric("settled_restored_records_total", |count| count >= 2_000.0);
        let warm = eventually("the standby to stand still", || {
            let count = standby.metric("settled_restored_records_total");
            std::thread::sleep(std::time::Duration::from_secs(1));
            count.filter(|_| count == standby.metric("settled_restored_records_total"))
        });
        assert!(starts(&standby) == 0, "the standby ran the shard");

        if round == 0 {
            owner.kill()
        } else {
            drop(owner.stop())
        }
        load::send(&space, round * 4_000 + 3_990..round * 4_000 + 4_000);
        space.settle();
        let replayed = standby.metric("settled_restored_records_total").unwrap() - warm;
        assert!(replayed < 100.0, "the standby replayed {replayed} records to take over");
        owner = standby;
    }
    load::check(&space, 8_000);
}

/// KAFKA-18713.
#[test]
fn an_order_that_flips_between_customers_on_two_shards_is_right_at_each_transaction() {
    let (space, disks) = (Space::with_layout(2, 2), [(); 2].map(|()| disk()));
    let _instances = disks.each_ref().map(|disk| space.start(disk));
    space.apply("rules: [{reference: buyer, for: order, to: self.customer, copy: [name]}]");
    let on = |shard| {
        let ids = (0..).map(|key| format!("customer/{key}"));
        ids.into_iter().find(|id| settled::log::partition_of(id.as_bytes(), 2) == shard).unwrap()
    };
    let customers = [on(0), on(1)];
    space.patch(json!({&customers[0]: {"name": "first"}, &customers[1]: {"name": "second"}}));
    for flip in 0..200 {
        space.producer().patch(json!({"order/o": {"customer": {"#link": customers[flip % 2]}}}));
        customers.iter().for_each(|id| space.producer().patch(json!({id: {"name": format!("{id} {flip}")}})));
        space.producer().flush();
        std::thread::sleep(std::time::Duration::from_millis(flip as u64 % 4 * 8));
    }
    space.settle();

    let mut facts = json!({});
    let buyer_after = |change: &Value| {
        facts.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        let id = facts["order/o"]["customer"]["#link"].as_str().unwrap_or_default();
        json!({"id": id, "name": facts[id]["name"]})
    };
    let buyers: Vec<_> = space.values("changelog").iter().map(buyer_after).collect();
    assert_eq!(buyers.len(), 602);
    let mut previous = json!({});
    for event in space.values("consistent").into_iter().filter(|event| event["id"] == "order/o") {
        assert_eq!(event["derived"]["buyer"], buyers[event["tx"].as_u64().unwrap() as usize - 1], "{event}");
        assert_eq!(event["previousTx"], previous["tx"], "{event}");
        previous = event;
    }
    assert_eq!(previous["derived"]["buyer"], buyers[601]);
}
