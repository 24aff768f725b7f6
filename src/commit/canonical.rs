//! Rewrites a patch's values as canonical JSON, checking their links and depth on the way.

use super::ids::Ids;
use super::parse;
use super::rejection::{Code, Rejection};
use crate::model::{json, limits};
use serde_json::Value;

const LINK: &str = "#link";

/// Appends the canonical form of the valid JSON `value`. Without `ids`, links are left as they are.
pub fn write(out: &mut String, value: &str, ids: Option<&Ids>) -> Result<(), Rejection> {
    write_nested(out, value, ids, limits::NESTING)
}

fn write_nested(out: &mut String, value: &str, ids: Option<&Ids>, room: usize) -> Result<(), Rejection> {
    match (value.as_bytes().first(), ids) {
        (Some(b'{' | b'['), _) if room == 0 => {
            return Err(Code::TooDeep.because(format!("a value nests at most {} deep", limits::NESTING)));
        }
        (Some(b'{'), Some(ids)) if let Some(target) = json::plain_link(value) => {
            json::write_link(out, &ids.target(target)?)
        }
        (Some(b'{'), _) => {
            let members = parse::members(value)?;
            if let Some(ids) = ids.filter(|_| members.iter().any(|member| member.0 == LINK)) {
                return write_link(out, &members, ids);
            }
            out.push('{');
            for (key, member) in members {
                json::write_key(out, &key);
                write_nested(out, member, ids, room - 1)?;
            }
            out.push('}');
        }
        (Some(b'['), _) => {
            out.push('[');
            for element in parse::elements(value)? {
                json::separate(out);
                write_nested(out, element, ids, room - 1)?;
            }
            out.push(']');
        }
        (Some(b'"'), _) if value.contains('\\') => json::write_text(out, &serde_json::from_str::<String>(value)?),
        _ => out.push_str(value),
    }
    Ok(())
}

fn write_link(out: &mut String, members: &[parse::Member<'_>], ids: &Ids) -> Result<(), Rejection> {
    let target = match members {
        [(_, text)] if text.starts_with('"') => ids.target(&serde_json::from_str::<String>(text)?)?,
        [(_, number)] if number.bytes().all(|byte| byte.is_ascii_digit()) => ids.target(number)?,
        _ => return Err(Code::InvalidLink.because(r##"a link is {"#link": id}, with an id and nothing beside it"##)),
    };
    json::write_link(out, &target);
    Ok(())
}

/// Merges the object `patch` into `old` as RFC 7396 says. The result still needs [`write`].
pub fn merge(old: Option<&str>, patch: &str) -> Result<String, Rejection> {
    let mut checked = String::new();
    write(&mut checked, patch, None)?;
    let read = |text: &str| -> Result<Value, Rejection> {
        // serde_json would take an object with such a key for a number, or for raw text.
        if text.contains("\"$serde_json::private::") {
            return Err(Code::InvalidPatch.because("a value that holds $serde_json::private:: cannot be merged"));
        }
        Ok(serde_json::from_str(text)?)
    };
    let (mut merged, patch) = (read(old.unwrap_or("null"))?, read(&checked)?);
    clear_for_links(&mut merged, &patch);
    json_patch::merge(&mut merged, &patch);
    Ok(merged.to_string())
}

/// A link is one value: it replaces an object, and an object replaces it. A merge of the two would be neither.
fn clear_for_links(old: &mut Value, patch: &Value) {
    let (Value::Object(old), Value::Object(patch)) = (old, patch) else { return };
    if patch.get(LINK).is_some_and(|target| !target.is_null()) || (old.contains_key(LINK) && !patch.is_empty()) {
        old.clear();
    }
    for (name, patch) in patch {
        old.get_mut(name).into_iter().for_each(|old| clear_for_links(old, patch));
    }
}
