//! Runs the real `settled` binary, for the tests with a broker and those without.

use serde_json::{Value, json};
use std::io::Write;
use std::process::{Command, Stdio};

/// A command whose arguments are split at spaces. The developer's own `SETTLED_*` variables do not reach it.
/// `SETTLED_TEST_BINARY` names another build to run, such as a release build for a measurement.
pub fn settled(arguments: &str) -> Command {
    let binary = std::env::var_os("SETTLED_TEST_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_settled").into());
    let mut command = Command::new(binary);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SETTLED_")) {
        command.env_remove(name);
    }
    command.args(arguments.split_whitespace());
    command
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command, stdin: impl AsRef<[u8]>) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A command may end without reading it.
        let _ = child.stdin.take().unwrap().write_all(stdin.as_ref());
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn failed(self, code: i32, saying: &str) -> Self {
        assert!(self.code == Some(code) && self.stderr.contains(saying), "not {code} with {saying:?}: {self:#?}");
        self
    }

    /// Standard output, as JSON Lines.
    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// What `settled schema NAME` prints.
pub fn schema(name: &str) -> Value {
    serde_json::from_str(&Outcome::of(settled("schema").arg(name), "").succeeded().stdout).unwrap()
}

pub fn validator(name: &str) -> jsonschema::Validator {
    jsonschema::options().should_validate_formats(true).build(&schema(name)).unwrap()
}

/// Checks the records that `settled demo --json` printed.
pub fn assert_is_the_demo(records: &[Value]) {
    let seen = records.iter().map(|record| {
        let event = &record["value"];
        json!([record["topic"], record["key"], event["tx"], event["derived"]["pricing"]["list"], event["contexts"]])
    });
    assert_eq!(
        seen.collect::<Vec<_>>(),
        [
            json!(["early", "product/p1", 10, null, null]),
            json!(["consistent", "product/p1", 10, 73.6, ["sale:dk"]]),
            json!(["consistent", "product/p2", 10, 73.6, null]),
            json!(["early", "stock/p2", 11, null, null]),
            json!(["consistent", "product/p2", 11, 73.6, ["sale:dk"]]),
            json!(["consistent", "stock/p2", 11, null, null]),
            json!(["early", "rate/USD", 12, null, null]),
            json!(["consistent", "product/p1", 12, 76, ["sale:dk"]]),
            json!(["consistent", "product/p2", 12, 76, ["sale:dk"]]),
            json!(["consistent", "rate/USD", 12, null, null]),
        ]
    );
}
