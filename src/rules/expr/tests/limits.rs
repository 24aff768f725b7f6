//! No expression can hang a shard, exhaust its memory or overflow its stack.

use super::*;

const STEPS: &str = "exhausted: the evaluation went past its budget of 10000000 steps";
const ROOM: &str = "exhausted: the evaluation went past its budget of 64 MiB of values";

/// Runs `text` where `v0` is `first`, and each next let up to `v<last>` is `step` with the one before for `$`.
fn run_chain(first: &str, step: &str, last: usize, text: &str) -> String {
    let texts = (0..last).map(|at| step.replace('$', &format!("v{at}")));
    let lets: Vec<_> = (0..).map(|at| format!("v{at}")).zip([first.to_owned()].into_iter().chain(texts)).collect();
    let lets: Vec<_> = lets.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    match Scope::new(Setting::default(), &lets) {
        Ok(_) => shop().run_with(&lets, text),
        Err(error) => error.message,
    }
}

#[test]
fn work_and_size_are_bounded_and_nothing_outvotes_that() {
    check(&format!(
        "
        cel.bind(l, lists.range(1000), l.all(a, l.all(b, l.all(c, c >= 0)))) || true => {STEPS}
        cel.bind(l, lists.range(100000), l.all(a, a in l)) => {STEPS}
        lists.range(1000000000000) => {ROOM}
        lists.range(10000).map(x, lists.range(x)) => {ROOM}
        cel.bind(s, lists.range(100000).map(x, 'x').join(), s.replace('x', s)) => {ROOM}
        cel.bind(s, lists.range(100000).map(x, 'x').join(), s.split('').join(s)) => {ROOM}
        cel.bind(s, lists.range(100000).map(x, 'x').join(), lists.range(10000).map(x, s)) => {ROOM}
        sum(lists.range(200000).map(x, -x).sort().distinct().filter(x, x > -3)) => -3
        "
    ));
    assert_eq!(run_chain("self.currency", "$ + $", 40, "v40"), ROOM);
}

#[test]
fn a_pattern_is_charged_with_its_repeats_written_out() {
    let letters = |count| format!("lists.range({count}).map(x, 'ab').join()");
    let (short, long) = (letters(100), letters(200_000));
    check(&format!(
        r"
        {long}.matches('a[ab]{{50}}c') => false
        {short}.matches('a[ab]{{5000}}c') => false
        {long}.matches('a[ab]{{5000}}c') => {STEPS}
        lists.range(500).exists(x, 'a'.matches('b' + string(x))) => false
        lists.range(500).exists(x, 'a'.matches(r'\w{{100}}' + string(x))) => {STEPS}
        lists.range(500).exists(x, 'a'.matches('(' + string(x))) => {STEPS}
        self.currency.matches(self.currency.substring(3) + {}) => false
        self.currency.matches(self.currency.substring(2) + {0}) => invalid: a regular expression is at most 16384 bytes
        ",
        letters(8192)
    ));
}

#[test]
fn a_long_loop_stops_asking_the_view_for_what_it_has_read() {
    let mut view = shop();
    let reads =
        "[self.price, self.?absent.orValue(1), self.category.offer.percent, self[name], self[?name + 's'].orValue(2)]";
    let text = format!("sum(lists.range(10000).map(x, 'price').map(name, sum({reads})))");
    assert_eq!(view.run(&text), "528000");
    assert!(view.log.len() < 1_000, "{}", view.log.len());
}

#[test]
fn a_value_of_shared_parts_is_never_walked_in_full() {
    let run = |text| run_chain("[self.price]", "[$, $, $, $]", 24, text);
    assert_eq!(run("v24 == v24"), STEPS);
    assert_eq!(run("v24.distinct()"), STEPS);
    assert_eq!(run("'%s'.format([v24])"), STEPS);
    assert_eq!(run("v24.flatten(99)"), ROOM);
    assert_eq!(run("v24"), "invalid: the value is larger than 1048576 bytes");
}

#[test]
fn a_value_nests_no_deeper_than_a_field_may() {
    assert_eq!(run_chain("self.price", "[[$]]", 32, "v32"), format!("{}19.9{}", "[".repeat(64), "]".repeat(64)));
    assert_eq!(run_chain("self.price", "[[$]]", 32, "[v32]"), "invalid: the value nests deeper than 64");
}

#[test]
fn deep_and_long_expressions_are_refused() {
    let scope = Scope::new(Setting::default(), &[]).unwrap();
    let refusal = |text: String| scope.compile(&text).err().map(|error| error.message);
    let nested = |open: &str, close: &str, times| format!("{}self{}", open.repeat(times), close.repeat(times));
    for (open, close) in [("(", ")"), ("[", "]"), ("dyn(", ")"), ("", " + 1"), ("", ".a"), ("true ? 1 : ", "")] {
        assert_eq!(refusal(nested(open, close, 60)), None, "{open}{close}");
        let message = refusal(nested(open, close, 5000)).unwrap();
        assert!(message.starts_with("the expression nests or chains more than 64 operations"), "{message}");
    }
    assert_eq!(refusal(nested("", " || self.a", 1000)), None);
    assert!(refusal(nested("", " ", 70_000)).unwrap().starts_with("an expression is at most 65536 bytes"));
    for step in ["$ + 1", "$.a"] {
        assert_eq!(
            run_chain("self.price", step, 200, "1"),
            "with the lets that it uses, this nests more than 128 operations"
        );
    }
}

#[test]
fn the_deepest_expression_takes_little_stack() {
    // The engine nests thirteen evaluations, and a thread's stack is 2 MiB unless it asks for more.
    let loops = |inner: &str| format!("{}{inner}{}", "[1].all(x, ".repeat(60), ")".repeat(60));
    let scope = Scope::new(Setting::default(), &[("inner", &loops("self.price > 0"))]).unwrap();
    let expression = scope.compile(&loops("inner")).unwrap();
    let run = move || printed(expression.evaluate(&mut Frame::new(&mut shop(), &id("product/p1"))));
    assert_eq!(std::thread::Builder::new().stack_size(100 << 10).spawn(run).unwrap().join().unwrap(), "true");
}
