use crate::log::Offsets;

pub fn reached(position: &Offsets, ends: &Offsets) -> bool {
    position.iter().all(|(partition, next)| ends.get(partition).is_none_or(|end| next >= end))
}
