//! Evaluates one cell, and passes on whatever that changed. A value that comes out equal stops here.

use super::Space;
use super::catalog::NodeId;
use super::paths::differs;
use super::record::{Notes, Recorder};
use super::refresh::Halt;
use super::row::{CYCLE_HEIGHT, Output, Phase, Place, Slot, Span, is_own_failure, write_failure};
use super::tallies::write_share;
use crate::model::{Id, Name, limits};
use crate::rules::{Failure, Kind, Share, Stop};
use crate::store::StoreError;

/// Packs the failure that an evaluation of `rule` for `entity` stopped at.
pub fn write_stop(out: &mut String, stop: &Stop, entity: &Id, rule: Name) {
    match stop {
        Stop::Failed(cause) => write_failure(out, cause, false),
        own => {
            let message = limits::clip(own.to_string());
            write_failure(out, &Failure { entity: entity.clone(), rule: rule.to_string(), message }, true);
        }
    }
}

impl Space {
    pub(super) fn evaluate(&mut self, place: Place) -> Result<(), Halt> {
        let (start, mut text) = (self.edges.len(), self.buffers.pop().unwrap_or_default());
        text.clear();
        let (has_failed, mut notes) = self.run_node(place, &mut text);
        let outcome = match notes.halt.take() {
            Some(halt) => Err(halt),
            None => self.accept(place, start, &text, has_failed, &notes).map_err(Halt::Store),
        };
        self.edges.truncate(start);
        self.buffers.push(text);
        outcome
    }

    /// Writes the node's value to `text`, or else its failure, and says which.
    fn run_node(&mut self, place: Place, text: &mut String) -> (bool, Notes) {
        let (id, node) = (self.rows[place.slot].id.clone(), self.rows[place].output.node);
        let (rule, (program, at)) = (self.catalog.definition(node).label(), self.catalog.code(node));
        let (node, mut recorder) = (&program.nodes[at], Recorder::new(self, place));
        let result = if matches!(node.kind, Kind::Share { .. }) {
            let share = node.share(&mut recorder, &id);
            match (share, recorder.notes.failure.take().map(Stop::Failed)) {
                (Ok(Share { targets, values }), read) if read.is_none() || !targets.is_empty() => {
                    write_share(text, &Share { targets, values: read.map_or(values, Err) }, &id, rule);
                    Ok(())
                }
                (share, read) => read.map_or(share.map(drop), Err),
            }
        } else {
            let result = node.evaluate(&mut recorder, &id, text);
            recorder.notes.failure.take().map(Stop::Failed).map_or(result, Err)
        };
        if let Err(stop) = &result {
            text.clear();
            write_stop(text, stop, &id, rule);
        }
        (result.is_err(), recorder.notes)
    }

    /// Makes a finished evaluation the cell's own.
    fn accept(
        &mut self,
        place: Place,
        start: usize,
        text: &str,
        has_failed: bool,
        notes: &Notes,
    ) -> Result<(), StoreError> {
        let (slot, old) = (place.slot, self.rows[place]);
        let node = old.output.node;
        self.has_advanced = true;
        self.evaluations[node as usize].0 += 1;
        self.evaluations[node as usize].1 += u64::from(has_failed);
        let mut keep = |span: Span| if self.rows.arena[span] == *text { span } else { self.rows.arena.push(text) };
        let output = match has_failed {
            false => Output { node, value: keep(old.output.value), failure: Span::default() },
            true => Output { node, failure: keep(old.output.failure), value: self.kept_value(slot, old.output) },
        };
        let same = |a: Span, b: Span| a == b || self.rows.arena[a] == self.rows.arena[b];
        let failure_moved = !same(output.failure, old.output.failure);
        let has_moved = failure_moved || !same(output.value, old.output.value);
        let feeds_a_set = self.catalog.definition(node).feeds_a_set();
        if has_moved
            && (!feeds_a_set || [output, old.output].iter().any(|it| is_own_failure(&self.rows.arena[it.failure])))
        {
            self.will_change(slot);
        }
        // Heights only rise, so that readers are seldom disturbed for them, until a cycle is opened.
        let height = if old.height == CYCLE_HEIGHT { notes.height } else { notes.height.max(old.height) };
        let reads_moved = self.replace_reads(place, start)?;
        self.reschedule(slot, node, old.due_ms, notes.due_ms);
        let cell = &mut self.rows[place];
        (cell.output, cell.height, cell.due_ms, cell.evaluated_tx) = (output, height, notes.due_ms, self.head.tx);
        (cell.is_stale, cell.phase) = (false, Phase::Settled);
        let is_same = !has_moved && !reads_moved && (height, notes.due_ms) == (old.height, old.due_ms);
        self.rows[slot].is_modified |= !is_same || old.was_stale;

        if feeds_a_set {
            return if has_moved { self.feed(slot, old.output, output) } else { Ok(()) };
        }
        // A reader must stand higher than this cell, so it is evaluated again if the cell has risen.
        let moves_every_path = failure_moved || height > old.height;
        if !has_moved && !moves_every_path {
            return Ok(());
        }
        self.touch(slot, |path, paths, arena, _| {
            paths.names(path).split_first().is_some_and(|(name, rest)| {
                *name == old.name
                    && (moves_every_path || differs(arena.get(old.output.value), arena.get(output.value), rest))
            })
        })
    }

    /// What a node holds while it fails: nothing, unless it is a projection that keeps what it last published.
    fn kept_value(&self, slot: Slot, current: Output) -> Span {
        let name = |node: NodeId| self.catalog.definition(node).name;
        match (&self.catalog.definition(current.node).kind, &self.rows[slot].image) {
            (Kind::Projection { keep_on_error: true }, Some(image)) => {
                let mut published = self.rows.published[image.outputs.clone()].iter();
                published.find(|output| name(output.node) == name(current.node)).map(|it| it.value).unwrap_or_default()
            }
            (Kind::Projection { keep_on_error: true }, None) => current.value,
            _ => Span::default(),
        }
    }
}
