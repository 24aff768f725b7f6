//! What expressions read, in what order, and what a failure does.

use super::*;

#[test]
fn a_chain_is_one_read_and_a_let_is_spliced_into_it() {
    let mut shop = shop();
    let lets = [("percent", "offer.percent"), ("offer", "self.category['offer']"), ("unused", "self.broken")];
    let net = "round(self.price * entity('rate', self.currency).value * (100 - percent) / 100, 2)";
    assert_eq!(shop.run_with(&lets, &format!("[{net}, percent > 0]")), "[16.48,true]");
    assert_eq!(
        shop.log,
        ["product/p1 price", "product/p1 currency", "rate/USD value", "product/p1 category.offer.percent"]
    );

    let text =
        "cel.bind(o, entity('category', self.currency == 'USD' ? 'shoes' : '').offer, [o.percent, o.?x.hasValue()])";
    assert_eq!(shop.run(text), "[10,false]");
    assert_eq!(shop.log, ["product/p1 currency", "category/shoes offer.percent", "category/shoes offer.x"]);

    assert_eq!(shop.run("self['pri' + 'ce'] + self.rows[0].to.value"), "20.82");
    assert_eq!(shop.log, ["product/p1 [price]", "product/p1 rows", "rate/USD value"]);
}

#[test]
fn only_what_is_needed_is_read() {
    for text in [
        "self.?price.orValue(self.broken)",
        "self.?price.or(self.?broken)",
        "self.price > 0 ? 19.9 : self.broken",
        "(self.price > 0 || self.broken) ? 19.9 : 0",
        "cel.bind(x, self.broken, self.price)",
        "[1, 2].exists(x, self.price > 0) ? 19.9 : 0",
    ] {
        let mut shop = shop();
        assert_eq!((shop.run(text).as_str(), shop.log.join(",").as_str()), ("19.9", "product/p1 price"), "{text}");
    }
}

#[test]
fn absence_is_an_error_that_names_its_place() {
    check(
        r#"
        self.nope => absent: no field 'nope' in product/p1
        self.category.offer.nope.more => absent: no field 'nope' in category.offer of product/p1
        self.nope.?more => absent: no field 'nope' in product/p1
        has(self.nope.more) => absent: no field 'nope' in product/p1
        self.rows[0].nope => absent: no field 'nope' in the map
        self[self.currency] => absent: no field 'USD' in product/p1
        self.?price.?more => invalid: cannot read 'more': price of product/p1 is a number
        self.rows[0].n.more => invalid: cannot read 'more': n of the value is null
        self.tags[2] => invalid: index 2 is out of range for a list of 2
        [has(self.size.width), has(self.size.nope), has(self.?nope.more), has(self['nope'])] => [true,false,false,false]
        [self.?nope.more, self.?size.width, self[?self.currency], self.?tags[1], self.tags[?-1]] => [null,3,null,"a",null]
        [optional.of(self).nope.hasValue(), self.?category.optMap(c, c.name)] => [false,"Shoes"]
        [exists(self.category), exists(entity('rate/x')), exists(self.?nope), 'price' in self] => [true,false,false,true]
        [id(self), key(self), key(entity('line', 7.0)), id(entity(163))] => ["product/p1","p1","7","163"]
        entity('line', self.price) => invalid: entity: expected a whole number, found 19.9
        merge(fields(entity('rate/USD')), {'a': 1}) => {"a":1,"value":0.92}
        "#,
    );
}

#[test]
fn a_mistake_may_be_outvoted_but_a_failed_rule_never() {
    check(
        "
        [self.nope || true, self.price / 0 > 1 && false, [0, 1].exists(x, 1 / x == 1)] => [true,false,true]
        self.nope || self.price / 0 > 1 => absent: no field 'nope' in product/p1
        self.broken || true => failed
        self.broken && false => failed
        self.nope || self.broken => failed
        has(self.broken) => failed
        self.?broken.orValue(false) => failed
        [0, 1].exists(x, x == 1 || self.broken) => failed
        [0, 1].all(x, x == 0 ? self.nope : self.broken) => failed
        inContext(self, 'risky') => failed
        ",
    );
}

#[test]
fn lets_are_remembered_until_the_frame_is_rebound() {
    let lets = [("double", "self.tags.map(t, t).size() + self.price"), ("price", "self.price * item")];
    let scope = Scope::new(Setting { item: true, ..Setting::default() }, &lets).unwrap();
    let (looped, price) = (scope.compile("[1, 2].map(x, [double, x])").unwrap(), scope.compile("price").unwrap());
    let outvoted = scope.compile("double > 0 || double > 1 || true").unwrap();
    let (mut shop, p1) = (shop(), id("product/p1"));
    let mut frame = Frame::new(&mut shop, &p1);
    assert_eq!(printed(looped.evaluate(&mut frame)), "[[21.9,1],[21.9,2]]");
    frame.set_item(2.into());
    assert_eq!(printed(price.evaluate(&mut frame)), "39.8");
    frame.set_self(id("product/p2"));
    assert_eq!(printed(price.evaluate(&mut frame)), "10");
    assert_eq!(printed(outvoted.evaluate(&mut frame)), "true");
    drop(frame);
    assert_eq!(
        shop.log,
        ["product/p1 tags", "product/p1 price", "product/p1 price", "product/p2 price", "product/p2 tags"]
    );
    check("[1, 2].map(x, cel.bind(y, x * 10, [5].map(x, x + y + y))) => [[25],[45]]");
}

#[test]
fn find_matches_by_value_and_an_entity_by_link_or_key() {
    let mut shop = shop();
    let long = "x".repeat(300);
    let stored =
        [r##"{"#link": "product/7"}"##, r#"["7", "7", null, true]"#, "7.0", r#""product/7""#, &format!("{long:?}")];
    for (line, json) in (1..).zip(stored) {
        let keys = index_keys(&from_json(json)).unwrap();
        shop.sets
            .extend(keys.into_iter().map(|key| (find_node("line", "a.b"), key, id(&format!("line/{}", 9 - line)))));
    }
    let mut found = |value: &str| shop.run(&format!("find('line', 'a.b', {value}).map(l, key(l)).join()"));
    assert_eq!(found("entity('product', 7)"), r#""678""#);
    assert_eq!(found("entity('product', '07')"), r#""""#);
    assert_eq!([found("7.00"), found("'7'"), found("true"), found("null")], [r#""6""#, r#""7""#, r#""7""#, r#""""#]);
    assert_eq!([found(&format!("'{long}'")), found(&format!("'{long}x'"))], [r#""4""#, r#""""#]);
    assert!(found("[7]").starts_with("invalid: find: it looks for one value"));
}

#[test]
fn contexts_read_the_field_and_the_rule() {
    let mut shop = shop();
    for (text, result, log) in [
        ("inContext(self, 'sale:dk')", "true", "product/p1 @contexts,product/p1 context:sale"),
        ("inContext(self, 'sale')", "false", "product/p1 @contexts,product/p1 context:sale"),
        ("inContext(self, 'outlet')", "true", "product/p1 @contexts,product/p1 context:outlet"),
        ("['sale:dk'].all(c, inContext(self, c))", "true", "product/p1 @contexts,product/p1 context:sale"),
        ("['outlet'].all(c, inContext(self, c))", "true", "product/p1 @contexts"),
        ("members('sale:' + key(self))", "[]", "members:sale sale:p1"),
        ("members('sale' + key(self))", "[]", "members:* salep1"),
    ] {
        assert_eq!((shop.run(text).as_str(), shop.log.join(",").as_str()), (result, log), "{text}");
    }
}

#[test]
fn reachable_goes_nearest_first_and_round_loops() {
    check(
        r##"
        reachable(self.category, 'up').map(c, key(c)) => ["wear","all","shoes"]
        ['up'].map(name, reachable([self, self.category], name).size()) => [3]
        reachable(self, 'category') => [{"#link":"category/shoes"}]
        reachable(self, 'price') => invalid: reachable: product/p1 has a number in place of a link
        "##,
    );
}

#[test]
fn the_clock_schedules_the_next_change() {
    for (clock, text, result, log) in [
        ("2027-01-02T10:00:00Z", "reached('2027-01-02T11:00:00+01:00')", "true", ""),
        ("2027-01-02T10:00:00Z", "reached('2027-01-02T10:00:00.001Z')", "false", "at 2027-01-02T10:00:00.001Z"),
        ("2027-01-02T10:59:59.9Z", "now('1h')", "2027-01-02T10:00:00Z", "at 2027-01-02T11:00:00Z"),
        ("2027-01-02T11:00:00Z", "now('1h')", "2027-01-02T11:00:00Z", "at 2027-01-02T12:00:00Z"),
        // Days of 23 and 25 hours.
        ("2027-03-27T23:00:00Z", "today('Europe/Oslo')", "2027-03-28", "at 2027-03-28T22:00:00Z"),
        ("2027-10-30T22:00:00Z", "today('Europe/Oslo')", "2027-10-31", "at 2027-10-31T23:00:00Z"),
        // Midnight is skipped; the hour before it comes twice; a whole day is skipped; the date goes back.
        ("2018-11-03T12:00:00Z", "today('America/Sao_Paulo')", "2018-11-03", "at 2018-11-04T03:00:00Z"),
        ("2018-02-17T12:00:00Z", "today('America/Sao_Paulo')", "2018-02-17", "at 2018-02-18T03:00:00Z"),
        ("2011-12-29T12:00:00Z", "today('Pacific/Apia')", "2011-12-29", "at 2011-12-30T10:00:00Z"),
        ("2010-11-07T02:30:30Z", "today('America/St_Johns')", "2010-11-07", "at 2010-11-07T02:31:00Z"),
    ] {
        let mut view = Fake { clock: clock.parse().unwrap(), ..Fake::default() };
        assert_eq!((view.run(text).trim_matches('"'), view.log.join(",").as_str()), (result, log), "{text} at {clock}");
    }
    check("reached('9999-12-31T23:59:59Z') => false");
}
