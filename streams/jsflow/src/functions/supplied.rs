//! Functions that the program around an [`Expression`](crate::Expression) supplies.

use super::{Body, Builtin};
use crate::fault::Fault;
use crate::value::Value;

/// A name and its parameters, such as `key(name, key?)`. A [`Supplier`] gives its values.
#[derive(Debug)]
pub struct SuppliedFunction(pub(crate) Builtin);

impl SuppliedFunction {
    pub const fn new(signature: &'static str) -> Self {
        Self(Builtin { signature, takes_null: true, body: Body::Supplied })
    }
}

/// Equal for calls that say the same, in whichever expression they stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallId(pub(crate) u128);

pub trait Supplier {
    /// The value that such a call has had, if it still holds. That spares working out the arguments.
    fn recall(&self, id: CallId) -> Option<Result<Value, Fault>>;

    fn call(&self, id: CallId, function: &str, arguments: &[Value]) -> Result<Value, Fault>;
}

/// What the text alone shows of an argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    Text(String),
    /// An object that names all its fields.
    Object(Vec<String>),
    Unknown,
}
