//! What a valid token says of its bearer.

use std::borrow::Cow;
use std::rc::Rc;

use serde_json::{Map, Value};

#[derive(Clone)]
pub(crate) struct Claims(Rc<Map<String, Value>>);

impl Claims {
    pub(crate) fn new(claims: Map<String, Value>) -> Self {
        Self(Rc::new(claims))
    }

    /// The claim of this name, or else the one to which its dots lead, as in `realm_access.roles`.
    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        find(&self.0, name).filter(|value| !value.is_null())
    }

    /// Each item of a list, or the one value, as text.
    pub(crate) fn values(&self, name: &str) -> impl Iterator<Item = Cow<'_, str>> {
        items(self.get(name))
            .iter()
            .map(|it| it.as_str().map_or_else(|| it.to_string().into(), Cow::from))
    }

    pub(crate) fn has_scope(&self, scope: &str) -> bool {
        let mut lists = self.values("scope").chain(self.values("scp"));
        lists.any(|list| list.split(' ').any(|it| it == scope))
    }
}

/// Each item of a list, or the one value.
pub(crate) fn items(claim: Option<&Value>) -> &[Value] {
    match claim {
        Some(Value::Array(many)) => many,
        one => one.map(std::slice::from_ref).unwrap_or_default(),
    }
}

/// Names may have dots of their own at any level, since they are often URLs.
fn find<'a>(object: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    let below = |(at, _)| find(object.get(&name[..at])?.as_object()?, &name[at + 1..]);
    (object.get(name)).or_else(|| name.match_indices('.').find_map(below))
}
