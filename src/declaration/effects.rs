//! What a tool does with its arguments. This is all that the gate knows about it.

use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Effects {
    /// Whether it changes nothing. A tool that names only paths that it reads is taken not to.
    pub read_only: Option<bool>,
    pub reads: Arguments,
    pub writes: Arguments,
    pub commands: Arguments,
    /// The argument that holds the commands' access. Naming it promises that they run in `call.sandbox`.
    pub access: Option<String>,
    /// The hidden files, or `.git`, that the commands ask for.
    pub unlocks: Arguments,
    pub urls: Arguments,
    /// Why every call needs the user's consent.
    pub asks: Option<String>,
}

/// The names of arguments: one, or a list.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "OneOrMany")]
pub struct Arguments(pub Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an argument's name, or a list of names")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl From<OneOrMany> for Arguments {
    fn from(names: OneOrMany) -> Self {
        match names {
            OneOrMany::One(name) => Self(vec![name]),
            OneOrMany::Many(names) => Self(names),
        }
    }
}

impl Arguments {
    /// The strings that these arguments hold, alone or in lists.
    pub fn values<'a>(&'a self, args: &'a Value) -> impl Iterator<Item = &'a str> {
        let values = self.0.iter().map(|name| &args[name]);
        values
            .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
            .filter_map(Value::as_str)
    }
}

impl Effects {
    pub fn parse(value: &Value) -> Result<Self, String> {
        match value {
            Value::Null => Ok(Self::default()),
            Value::String(word) if word == "read_only" => {
                Ok(Self { read_only: Some(true), ..Self::default() })
            }
            Value::Object(_) => Self::deserialize(value).map_err(|error| format!("effects: {error}")),
            _ => Err("effects must be read_only, or a map of reads, writes, commands, access, unlocks, urls and asks"
                .into()),
        }
    }

    /// Whether calls can run side by side, and be tried again.
    pub fn only_reads(&self) -> bool {
        let changes =
            [&self.writes, &self.commands, &self.urls].iter().any(|arguments| !arguments.0.is_empty());
        self.read_only.unwrap_or(!self.reads.0.is_empty() && !changes && self.asks.is_none())
    }

    /// What one call does, as hooks see it.
    pub fn of_call(&self, args: &Value) -> Value {
        let values = |arguments: &Arguments| arguments.values(args).map(Value::from).collect::<Value>();
        let has_commands = self.commands.values(args).next().is_some();
        let access = match &self.access {
            Some(argument) => args[argument].clone(),
            None if has_commands => "full".into(),
            None => Value::Null,
        };
        let mut effects = json!({
            "read_only": self.only_reads(),
            "reads": values(&self.reads),
            "writes": values(&self.writes),
            "commands": values(&self.commands),
            "access": access,
            "unlocks": values(&self.unlocks),
            "urls": values(&self.urls),
            "asks": self.asks,
        });
        effects.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        effects
    }

    pub fn arguments(&self) -> impl Iterator<Item = &String> {
        [&self.reads, &self.writes, &self.commands, &self.unlocks, &self.urls]
            .into_iter()
            .flat_map(|names| &names.0)
            .chain(&self.access)
    }
}
