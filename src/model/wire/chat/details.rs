//! Joins `reasoning_details`, which arrive in fragments and must go back whole, or their signatures do not hold.

use serde_json::{Map, Value};

/// The fields that grow from one fragment to the next.
const TEXTS: [&str; 2] = ["text", "summary"];

#[derive(Default)]
pub struct Details(pub Vec<Map<String, Value>>);

impl Details {
    /// Returns the readable text that the fragment brings.
    pub fn take(&mut self, mut fragment: Map<String, Value>) -> String {
        fragment.retain(|_, value| !value.is_null());
        let text = TEXTS.iter().filter_map(|name| fragment.get(*name)?.as_str()).collect();
        match self.0.last_mut().filter(|last| continues(last, &fragment)) {
            None => self.0.push(fragment),
            Some(last) => {
                for (name, value) in fragment {
                    match (last.get_mut(&name), value) {
                        (Some(Value::String(old)), Value::String(more)) if TEXTS.contains(&&*name) => {
                            old.push_str(&more)
                        }
                        (Some(_), value) if value == "" => {}
                        (_, value) => drop(last.insert(name, value)),
                    }
                }
            }
        }
        text
    }
}

/// An encrypted detail is whole as it comes, and a signature ends a detail.
fn continues(last: &Map<String, Value>, fragment: &Map<String, Value>) -> bool {
    let has = |detail: &Map<String, Value>, name| detail.get(name).is_some_and(|value: &Value| value != "");
    let starts_another = has(last, "signature") && has(fragment, "text");
    ["type", "index"].iter().all(|name| last.get(*name) == fragment.get(*name))
        && !has(fragment, "data")
        && !starts_another
}
