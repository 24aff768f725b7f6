//! Rules: the file that defines them, the expressions in it, and the view through which they read.

pub mod expr;
mod program;
mod value;
mod view;

pub use program::{Column, Extensions, Kind, Node, Program, RulesError, Share};
pub use value::{Map, Value};
pub use view::{Failure, Found, Stop, Total, View};
