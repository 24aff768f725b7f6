//! Runs CEL's conformance cases against the expression compiler: `scripts/cel-conformance FOLDER`.
//!
//! The folder holds `.textproto` files from `tests/simple/testdata` of <https://github.com/google/cel-spec>. A case is
//! left out only by the rules in [`EXCLUSIONS`], which look at its text and never at its result.

use regex::Regex;
use settled::model::{Id, Name, number};
use settled::rules::expr::{Frame, Scope, Setting};
use settled::rules::{Found, Map, Stop, Total, Value, View};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// What a case may need that rules do not have, and the pattern that finds it in the case's expression.
const EXCLUSIONS: [(&str, &str); 3] = [
    ("protobuf", r"\bTestAllTypes\b"),
    ("bytes", r#"(^|[\s(\[,:])b['"]"#),
    ("NaN or infinity", r#"double\("(NaN|-?Infinity)"\)"#),
];

fn main() -> Outcome<ExitCode> {
    let folder = std::env::args_os().nth(1).ok_or("give the folder that holds CEL's .textproto files")?;
    let entries = std::fs::read_dir(&folder).map_err(|cause| format!("cannot read {}: {cause}", folder.display()))?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Outcome<Vec<PathBuf>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "textproto"));
    files.sort();

    println!("| File | Passed | Failed | {} |", EXCLUSIONS.map(|rule| format!("Needs {}", rule.0)).join(" | "));
    let mut totals = Counts::default();
    for file in &files {
        let counts = run_file(file).map_err(|cause| format!("{}: {cause}", file.display()))?;
        print_row(&file.file_stem().unwrap_or_default().to_string_lossy(), counts);
        totals = std::array::from_fn(|column| totals[column] + counts[column]);
    }
    print_row("all", totals);
    match totals {
        [0, 0, ..] => Err(format!("{} holds no cases", folder.display()).into()),
        [_, 0, ..] => Ok(ExitCode::SUCCESS),
        _ => Ok(ExitCode::FAILURE),
    }
}

/// Passed, failed, and left out by each rule.
type Counts = [usize; 2 + EXCLUSIONS.len()];

fn print_row(name: &str, counts: Counts) {
    println!("| {name} | {} |", counts.map(|count| count.to_string()).join(" | "));
}

fn run_file(file: &Path) -> Outcome<Counts> {
    let exclusions = regex::RegexSet::new(EXCLUSIONS.map(|rule| rule.1))?;
    let mut counts = Counts::default();
    for section in Proto::parse(&std::fs::read_to_string(file)?)?.all("section") {
        for case in section.all("test") {
            let expression = case.text("expr")?;
            if let Some(rule) = exclusions.matches(expression).iter().next() {
                counts[2 + rule] += 1;
            } else if let Err(cause) = run_case(case) {
                eprintln!("FAILED {}/{}: {expression}: {cause}", section.text("name")?, case.text("name")?);
                counts[1] += 1;
            } else {
                counts[0] += 1;
            }
        }
    }
    Ok(counts)
}

/// A case that expects an error must compile, and then fail with a mistake of its own.
fn run_case(case: &Proto) -> Outcome<()> {
    let mut bindings = Vec::new();
    for binding in case.all("bindings") {
        let mut literal = String::new();
        value_of(binding.one("value")?.one("value")?)?.write_json(&mut literal)?;
        bindings.push((binding.text("key")?, literal));
    }
    let lets: Vec<_> = bindings.iter().map(|(name, literal)| (*name, literal.as_str())).collect();
    let scope = Scope::new(Setting::default(), &lets)?;
    let compile =
        if case.text("disable_check").is_ok_and(|it| it == "true") { Scope::compile_unchecked } else { Scope::compile };
    let result = compile(&scope, case.text("expr")?)?.evaluate(&mut Frame::new(&mut Empty, &Id::allocated(1)));
    let passed = match (case.one("eval_error"), case.one("value")) {
        (Ok(_), _) => matches!(result, Err(Stop::Invalid(_) | Stop::Absent(_))),
        (_, Ok(expected)) => result == Ok(value_of(expected)?),
        _ => result == Ok(true.into()),
    };
    if passed { Ok(()) } else { Err(format!("gave {result:?}").into()) }
}

fn value_of(proto: &Proto) -> Outcome<Value> {
    let (kind, content) = proto.fields.first().ok_or("an empty value")?;
    Ok(match kind.as_str() {
        "null_value" => Value::Null,
        "bool_value" => (content.scalar == "true").into(),
        "int64_value" | "uint64_value" | "double_value" => number::parse(&content.scalar).ok_or("too large")?.into(),
        "string_value" => content.scalar.as_str().into(),
        "list_value" => content.all("values").map(value_of).collect::<Outcome<Vec<_>>>()?.into(),
        "map_value" => {
            let entry = |entry: &Proto| Ok((value_of(entry.one("key")?)?, value_of(entry.one("value")?)?));
            Value::Map(Map::new(content.all("entries").map(entry).collect::<Outcome<_>>()?)?)
        }
        other => return Err(format!("cannot read a {other}").into()),
    })
}

/// A message or a scalar in protobuf's text format, read with no schema.
#[derive(Default)]
struct Proto {
    scalar: String,
    fields: Vec<(String, Proto)>,
}

impl Proto {
    fn parse(text: &str) -> Outcome<Self> {
        let token = Regex::new(r#"#.*|"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|[{}]|[^\s{}:,;#]+"#)?;
        Self::message(&mut token.find_iter(text).map(|it| it.as_str()).filter(|it| !it.starts_with('#')).peekable())
    }

    fn message<'a>(tokens: &mut std::iter::Peekable<impl Iterator<Item = &'a str>>) -> Outcome<Self> {
        let mut fields = Vec::new();
        while let Some(name) = tokens.next().filter(|&token| token != "}") {
            let mut quoted = None;
            while let Some(part) = tokens.next_if(|token| token.starts_with(['"', '\''])) {
                quoted.get_or_insert_with(Vec::new).extend(unescape(&part[1..part.len() - 1])?);
            }
            let value = match quoted {
                Some(bytes) => Self { scalar: String::from_utf8_lossy(&bytes).into(), ..Self::default() },
                None => match tokens.next().ok_or("the file ends too soon")? {
                    "{" => Self::message(tokens)?,
                    word => Self { scalar: word.into(), ..Self::default() },
                },
            };
            fields.push((name.into(), value));
        }
        Ok(Self { fields, ..Self::default() })
    }

    fn all(&self, name: &'static str) -> impl Iterator<Item = &Self> {
        self.fields.iter().filter(move |field| field.0 == name).map(|field| &field.1)
    }

    fn one(&self, name: &'static str) -> Outcome<&Self> {
        Ok(self.all(name).next().ok_or(format!("no {name}"))?)
    }

    fn text(&self, name: &'static str) -> Outcome<&str> {
        Ok(&self.one(name)?.scalar)
    }
}

fn unescape(mut text: &str) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some((plain, escape)) = text.split_once('\\') {
        bytes.extend(plain.bytes());
        let code = |digits: std::ops::Range<usize>, radix| -> Outcome<(u32, usize)> {
            Ok((u32::from_str_radix(escape.get(digits.clone()).ok_or("a short escape")?, radix)?, digits.end))
        };
        let letter = escape.chars().next().ok_or("a short escape")?;
        let (code, length) = match letter {
            'x' => code(1..3, 16)?,
            'u' => code(1..5, 16)?,
            'U' => code(1..9, 16)?,
            '0'..='7' => code(0..3, 8)?,
            _ => ("abtnvfr".find(letter).map_or(letter.into(), |at| 7 + at as u32), letter.len_utf8()),
        };
        match letter {
            'u' | 'U' => bytes.extend(char::try_from(code)?.to_string().bytes()),
            _ => bytes.push(code.try_into()?),
        }
        text = &escape[length..];
    }
    bytes.extend(text.bytes());
    Ok(bytes)
}

/// A space with no entities.
struct Empty;

impl View for Empty {
    fn read(&mut self, _: &Id, _: &[Name]) -> Result<Found, Stop> {
        Ok(Found::Absent { depth: 0 })
    }

    fn field(&mut self, _: &Id, _: &str) -> Result<Option<Value>, Stop> {
        Ok(None)
    }

    fn fields(&mut self, _: &Id) -> Result<Value, Stop> {
        Ok(Value::Map(Map::default()))
    }

    fn exists(&mut self, _: &Id) -> Result<bool, Stop> {
        Ok(false)
    }

    fn lookup(&mut self, _: Name, _: &str) -> Result<Vec<Id>, Stop> {
        Ok(Vec::new())
    }

    fn totals(&mut self, _: Name) -> Result<Vec<Total>, Stop> {
        Ok(Vec::new())
    }

    fn clock(&self) -> jiff::Timestamp {
        jiff::Timestamp::UNIX_EPOCH
    }

    fn recalculate_at(&mut self, _: jiff::Timestamp) {}
}
