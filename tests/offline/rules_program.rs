//! What a file compiles to: nodes, their order, and which edits change their signatures.

use settled::rules::{Extensions, Kind, Program};
use std::collections::BTreeMap;

fn compile(rules: &str) -> Result<Program, String> {
    Program::compile(&format!("rules:\n{rules}"), &Extensions::default()).map_err(|error| error.to_string())
}

/// Each node's name with those that it reads, after checking the ranks.
#[track_caller]
fn graph(rules: &str) -> Vec<String> {
    let nodes = compile(rules).unwrap().nodes;
    assert!(nodes.is_sorted_by_key(|node| node.rank));
    let describe = |node: &settled::rules::Node| {
        let mut reads = Vec::new();
        for read in node.reads.iter().map(|&read| &nodes[read]) {
            let is_set = matches!(read.kind, Kind::Index { .. } | Kind::Share { .. });
            assert!(read.rank + usize::from(is_set) <= node.rank, "{} reads {}", node.name, read.name);
            reads.push(read.name.to_string());
        }
        reads.sort();
        format!("{} <- {}", node.name, reads.join(" ")).trim_end_matches(" <- ").to_owned()
    };
    let mut lines: Vec<_> = nodes.iter().map(describe).collect();
    lines.sort();
    lines
}

#[test]
fn a_node_reads_the_rules_that_its_names_may_mean() {
    let rules = r#"
- {calculate: offer, for: category, fields: {percent: 1}}
- {calculate: percent, for: category, fields: {}}
- {calculate: own, for: product, fields: {x: self.offer}}
- {calculate: linked, for: product, fields: {x: self.category.offer}, let: {unused: self.own}}
- {calculate: typed, for: category, fields: {x: self.offer.percent}}
- {reference: copied, for: product, to: self.category, copy: [name, offer]}
- {context: sale, for: product, when: has(self.linked)}
- {calculate: sets, for: shop, fields: {a: "members('sale:dk')", b: "find('product', 'linked.x', 1)"}}
- {calculate: any, for: shop, fields: {a: "inContext(self, self.name)"}}"#;
    assert_eq!(
        graph(rules),
        [
            "any <- context:sale",
            "context:sale <- linked",
            "copied <- offer",
            "find:product:linked.x <- linked",
            "linked <- offer",
            "members:sale <- context:sale",
            "offer",
            "own",
            "percent",
            "sets <- find:product:linked.x members:sale",
            "typed <- offer",
        ]
    );
}

#[test]
fn only_a_rollup_that_reaches_itself_gives_up_its_share() {
    let rules = "
- {rollup: own, for: folder, from: file, by: self.folder, fields: {bytes: sum(self.bytes)}}
- {rollup: below, for: folder, from: folder, by: self.parent, fields: {bytes: sum(self.own.bytes + self.below.bytes)}}";
    assert_eq!(
        graph(rules),
        [
            "below <- below contributors:folder:below own",
            "contributors:folder:below",
            "own <- share:folder:own",
            "share:folder:own"
        ]
    );
}

#[test]
fn fields_of_a_rollup_share_a_column_where_they_can() {
    use settled::rules::Column::{Count, Max, Sum};
    let fields = "{a: sum(self.x), b: avg(self.x), c: count(), d: count(), e: max(self.x), f: sum(self.y)}";
    let program = compile(&format!("- {{rollup: r, for: t, from: u, by: self.t, fields: {fields}}}")).unwrap();
    assert_eq!(program.nodes[0].kind, Kind::Share { columns: vec![Sum, Count, Max, Sum], reads_rules: false });
}

#[test]
fn membership_in_a_set_cannot_depend_on_that_set() {
    for (rules, line, path) in [
        (
            "- {context: top, for: t, when: size(members('top')) < 3}",
            2,
            "`members('top')` reads `top` of t, which reads `members('top')`",
        ),
        (
            "- {calculate: a, for: t, fields: {x: self.b.n}}\n- {calculate: b, for: t, fields: {n: \"size(find('t', 'a.x', 1))\"}}",
            3,
            "`find('t', 'a.x', …)` reads `a` of t, which reads `b` of t, which reads `find('t', 'a.x', …)`",
        ),
        (
            "- {rollup: r, for: t, from: t, by: self.r.n, fields: {n: count()}}",
            2,
            "the `by` of `r` of t reads `r` of t, which reads the `by` of `r` of t",
        ),
        ("- {context: c, for: t, in: members(self.name)}", 2, "`members(…)` reads `c` of t, which reads `members(…)`"),
    ] {
        let error = compile(rules).err().unwrap();
        assert!(error.starts_with(&format!("line {line}, column ")), "{error}");
        assert!(error.contains(&format!(": membership in a set depends on that set: {path}; ")), "{error}");
    }
    // A rule may read itself on the members of a set, if they are chosen by something else.
    let tree = r#"- {calculate: size, for: t, fields: {n: "1 + sum(find('t', 'parent', self).map(c, c.size.n))"}}"#;
    assert_eq!(graph(tree), ["find:t:parent", "size <- find:t:parent size"]);
}

const BEFORE: &str = r#"
- {calculate: pricing, for: product, let: {rate: 2, spare: 3}, fields: {net: self.price * rate, cheap: self.price < 5}}
- {context: sale, for: product, when: self.pricing.cheap}
- {assess: quality, for: product, checks: [{name: image, require: has(self.image), severity: warning}]}
- {reference: maker, for: product, to: self.brand, copy: [name, logo]}
- {rollup: sales, for: product, from: line, by: self.product, where: self.paid, fields: {units: sum(self.quantity)}}
- {project: front, for: product, fields: {tagged: "inContext(self, self.tag)", all: "find('line', 'batch', 1)"}}
"#;

/// The nodes that are new or have another signature after an edit of [`BEFORE`].
#[track_caller]
fn changed_by(old: &str, new: &str) -> String {
    assert!(BEFORE.contains(old));
    let signatures = |rules: &str| -> BTreeMap<_, _> {
        compile(rules).unwrap().nodes.into_iter().map(|node| (node.name.to_string(), node.signature)).collect()
    };
    let (before, after) = (signatures(BEFORE), signatures(&BEFORE.replacen(old, new, 1)));
    let changed = after.iter().filter(|(name, signature)| before.get(*name) != Some(signature));
    changed.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_signature_changes_with_whatever_changes_behaviour() {
    assert_eq!(changed_by("rate: 2", "rate: 4"), "pricing");
    assert_eq!(changed_by("net:", "gross:"), "pricing");
    assert_eq!(changed_by("when: self.pricing.cheap", "in: self.pricing.cheap"), "context:sale");
    assert_eq!(changed_by("severity: warning", "severity: error"), "quality");
    assert_eq!(changed_by("name: image", "name: photo"), "quality");
    assert_eq!(changed_by("[name, logo]", "[name]"), "maker");
    assert_eq!(changed_by("from: line", "from: item"), "sales share:product:sales");
    assert_eq!(changed_by("self.paid", "self.sent"), "sales share:product:sales");
    assert_eq!(changed_by("sum(", "avg("), "sales share:product:sales");
    assert_eq!(changed_by("units:", "pieces:"), "sales");
    assert_eq!(changed_by("front,", "front, onError: keep,"), "project:front");
    assert_eq!(changed_by("\n", "\n- {context: new, for: shop}\n"), "context:new project:front");
    assert_eq!(changed_by("\n", "\n- {calculate: batch, for: line, fields: {}}\n"), "batch find:line:batch");
}

#[test]
fn a_signature_changes_with_nothing_else() {
    assert_eq!(changed_by("\n", "\n\n# A comment.\n"), "");
    assert_eq!(changed_by("spare: 3", "other: 4"), "");
    assert_eq!(changed_by("rate: 2, spare: 3", "spare: 3, rate: '2'"), "");
    assert_eq!(
        changed_by("net: self.price * rate, cheap: self.price < 5", "cheap: self.price < 5, net: self.price * rate"),
        ""
    );
    assert_eq!(changed_by("[name, logo]", "[logo, name, logo]"), "");
    assert_eq!(changed_by("front,", "front, onError: remove,"), "");
    assert_eq!(changed_by("\n", "\n- {calculate: price, for: product, fields: {}}\n"), "price");
}
