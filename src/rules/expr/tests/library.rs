//! Operators, macros and functions, and values as JSON.

use super::*;

#[test]
fn numbers_are_exact_decimals() {
    check(
        r#"
        [0.1 + 0.2 == 0.3, 7 / 2, 1e3, -.5, -7.5 % 2, 1 == 1.0, 0x10u, -0.0] => [true,3.5,1000,-0.5,-1.5,true,16,0]
        ['é', 0.1234567890123456789012345678, - 2.5e-1] => ["é",0.1234567890123456789012345678,-0.25]
        [round(2.5), round(-2.5, 0), round(1.005, 2), round(1250, -2), round(-49.9, -2), round(1.5, 99)] => [3,-3,1.01,1300,0,1.5]
        7e28 * 2 => invalid: overflow: the result does not fit 28 digits
        7e28 + 7e28 => invalid: overflow: the result does not fit 28 digits
        7e28 / 0.1 => invalid: overflow: the result does not fit 28 digits
        1 % 0 => invalid: division by zero
        [sum([]), sum([7e28, 7e28, 0.5, -7e28, -7e28]), min([2, 1]), max(1, 3, 2), max(['a', 'b'])] => [0,0.5,1,3,"b"]
        min([]) => invalid: min: the list is empty
        [math.ceil(-1.5), math.floor(-1.5), math.trunc(-1.5), math.round(-1.5), math.abs(-2), math.sign(-2)] => [-1,-2,-1,-2,2,-1]
        [math.sqrt(2), math.sqrt(0.09), math.sqrt(1e-28), math.sqrt(49e26)] => [1.4142135623730950488016887242,0.3,0.00000000000001,70000000000000]
        [math.bitAnd(6, 3), math.bitOr(6, 3), math.bitXor(6, 3), math.bitNot(0), math.least(2, 1), math.greatest([1, 2])] => [2,7,5,-1,1,2]
        [math.bitShiftLeft(1, 4), math.bitShiftLeft(1, 200), math.bitShiftRight(-1024, 3)] => [16,0,2305843009213693824]
        [int(-1.9), int('+12'), double('1.5e1'), string(1.50), bool('true'), type(1.5) == int] => [-1,12,15,"1.5",true,true]
        double('NaN') => invalid: double: 'NaN' is not a number of 28 digits
        int('1.5') => invalid: int: '1.5' is not an integer
        'a' + 1 => invalid: cannot apply + to text and a number: convert one with string() or double()
        self.?price > 1 => invalid: cannot compare an optional with a number: give the optional a default with .orValue(…)
        "#,
    );
}

#[test]
fn lists_and_maps() {
    check(
        r##"
        [[3, 1, 2].sort(), [1, 2, 3].slice(1, 2), [1, 2].reverse(), lists.range(2)] => [[1,2,3],[2],[2,1],[0,1]]
        [[1, [2, [3]]].flatten(), [1, [2, [3]]].flatten(2), [].first(), [1, 2].last()] => [[1,2,[3]],[1,2,3],null,2]
        [2, 1.0, 'a', 1, [1], [1.0], {'a': 1}, {'a': 1}, 2].distinct() => [2,1,"a",[1],{"a":1}]
        ['bb', 'c', 'aa', 'd'].sortBy(x, size(x)) => ["c","d","bb","aa"]
        [1, 'a'].sort() => invalid: sort: cannot compare a number with text: convert one with string() or double()
        [10, 1, 2, 11].groupBy(x, x % 2 == 0 ? 'even' : 'odd') => {"even":[10,2],"odd":[1,11]}
        [1, 2].groupBy(x, self) => {"product/p1":[1,2]}
        {'b': 1, 'c': 2, 'a': 3}.map(k, k != 'c', k) => ["a","b"]
        [['a', 'b'].transformList(i, v, i > 0, [i, v]), {'a': 1}.transformMap(k, v, v + 1)] => [[[1,"b"]],{"a":2}]
        {'a': 'x', 'b': 'y'}.transformMapEntry(k, v, {v: k}) => {"x":"a","y":"b"}
        [1, 2].transformMapEntry(i, v, {'k': v}) => invalid: the map has the key 'k' twice
        [[5].all(i, v, i < v), {'a': 1}.exists(k, v, v == 2), [5, 5].existsOne(i, v, i == 1)] => [true,false,true]
        merge({'a': {'x': 1}, 'b': 1}, {'a': {'y': 2}}) => {"a":{"y":2},"b":1}
        optional.unwrap([self.?price, self.?nope]) => [19.9]
        {'a': self.?nope, 'b': null, 'c': [self.?nope, self]} => {"b":null,"c":[null,{"#link":"product/p1"}]}
        {'a"': 1, 'aA': 2, 10: 3, 9: 4} => {"10":3,"9":4,"aA":2,"a\"":1}
        {1: 1, '1': 2} => invalid: two keys of a map are both '1' as text
        {'#link': 'nonsense'} => invalid: '#link' needs an id as text, not 'nonsense'
        "##,
    );
}

#[test]
fn text() {
    check(
        r#"
        ['añb'.split(''), 'añb'.split('', 2), 'ab'.split('', 0), 'a,'.split(',')] => [["a","ñ","b"],["a","ñb"],[],["a",""]]
        ['añb'.substring(1, 2), 'añb'.indexOf('b'), 'ñaña'.lastIndexOf('a', 2), 'añ'.reverse()] => ["ñ",2,1,"ña"]
        '%s: %.2f %.1e %x %s'.format([self, 1.5, 99.6, -255, {'a': [null]}]) => "product/p1: 1.50 1.0e+02 -ff {a: [null]}"
        [self.currency.matches('^[A-Z]{3}$'), self.tags.map(t, matches('a', t))] => [true,[false,true]]
        'a'.matches(self.currency + '(') => invalid: 'USD(' is not a regular expression: unclosed group
        "#,
    );
}

#[test]
fn instants_are_timestamps_or_text() {
    check(
        r#"
        '2027-01-02T10:00:00+01:00' + duration('1h30m') => "2027-01-02T10:30:00Z"
        [timestamp(60) - '1970-01-01T00:00:00.5Z', duration('1d') - duration('-1.5s')] => ["59.5s","86401.5s"]
        [timestamp(0) == '1970-01-01T01:00:00+01:00', timestamp(1) > '1970-01-01T00:59:00+01:00', timestamp(0) == 'x'] => [true,true,false]
        cel.bind(t, '2027-01-02T23:30:00Z', [t.getMonth(), t.getDate('Europe/Oslo'), t.getDayOfWeek(), t.getHours('-00:45')]) => [0,3,6,22]
        [duration('90m').getHours(), duration('90m').getMinutes(), int(timestamp(5)), type(timestamp(0)) == google.protobuf.Timestamp] => [1,90,5,true]
        timestamp('0001-01-01T00:00:00Z') - duration('1ms') => invalid: the timestamp is outside the years 1 to 9999
        reached(self.currency) => invalid: reached: 'USD' is not an RFC 3339 instant, such as '2027-01-02T10:00:00Z'
        "#,
    );
}

#[test]
fn json_comes_back_as_it_went_in() {
    let canonical = r##"{"#link":"a/b","aA":[1.5,null,{}],"a\"":{"#link":"c/\n"},"é":"\u0001"}"##;
    assert_eq!(printed(Value::from_json(canonical)), canonical);
    assert_eq!(
        printed(Value::from_json("[1e29]")),
        "invalid: the number '1e29' is too large: rules compute with 28 digits"
    );
    let mut fields = String::new();
    super::super::library::map(&from_json(r#"{"a": null, "b": {"c": null}}"#))
        .unwrap()
        .write_fields(&mut fields)
        .unwrap();
    assert_eq!(fields, r#"{"b":{"c":null}}"#);
}

#[test]
fn no_function_or_operator_panics_on_any_arguments() {
    let awkward = "[null, true, 0, -1, 2, 0.5, 1e-28, 7.9228162514264337593543950335, 79228162514264337593543950335.0,
        -79228162514264337593543950335.0, -9223372036854775808, 9223372036854775807, '', 'añb', '-128:00', '1s',
        '%.0e %.100f %b', '175307616h', [], [7.9e28, -9.99, -7.9e28], [[1], 'a'], {'a': 1}, self, optional.none(),
        timestamp('0001-01-01T00:00:00Z'), timestamp('9999-12-31T23:59:59Z'), duration('-87660000h')]";
    let (mut shop, p1, scope) = (shop(), id("product/p1"), Scope::new(Setting::default(), &[]).unwrap());
    let Ok(Value::List(values)) = scope.compile(awkward).unwrap().evaluate(&mut Frame::new(&mut shop, &p1)) else {
        panic!()
    };
    let mut lists = vec![vec![]];
    for length in 0..3 {
        let shorter = lists.iter().filter(|list| list.len() == length);
        let longer =
            shorter.flat_map(|list| values.iter().map(|value| [&list[..], std::slice::from_ref(value)].concat()));
        lists.extend(longer.collect::<Vec<_>>());
    }
    use super::super::library::{Style, all};
    let mut successes = 0;
    for arguments in &lists {
        let takers =
            all().filter(|it| it.takes(Style::Function, arguments.len()) || it.takes(Style::Method, arguments.len()));
        let mut results: Vec<_> = takers.map(|it| (it.run)(arguments, &mut Frame::new(&mut shop, &p1))).collect();
        if let [left, right] = &arguments[..] {
            use operators::{add, divide, multiply, remainder, subtract};
            let all = [add, subtract, multiply, divide, remainder, path::index];
            results.extend(all.map(|operator| operator(left, right, &mut Frame::new(&mut shop, &p1))));
        }
        for value in results.into_iter().flatten() {
            serde_json::from_str::<serde_json::Value>(&printed(Ok(value))).unwrap();
            successes += 1;
        }
    }
    assert!(successes > 1000, "{successes}");
}
