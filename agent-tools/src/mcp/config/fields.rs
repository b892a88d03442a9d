//! Reads one server's entry, as any of the usual clients spells it. No error quotes a value.

use serde_json::value::RawValue;

use super::document::{Object, folded, object};
use super::entry::{Program, ServerEntry, Target};
use super::variables::{Expander, Variables};

const OLD_SSE: &str = "it asks for the old HTTP+SSE transport, which is not spoken. Set `type` to \"http\" and `url` to \
                       the server's Streamable HTTP address, which usually ends in /mcp";
const NO_ENV_FILE: &str =
    "`envFile` is not read. Name the variables under `env`, as in \"KEY\": \"${KEY}\"";

/// Those that are [`filled`].
struct Fields<'a>(Object<'a>);

pub(super) fn entry(name: String, json: &RawValue, variables: &Variables) -> ServerEntry {
    let Some(fields) = Fields::of(json) else {
        let cause = "its entry must be an object with `command` or `url`";
        return ServerEntry::new(name, Target::Invalid(cause.into()));
    };
    let mut expander = Expander::new(variables);
    let target = fields.target(&mut expander);
    let mut entry = ServerEntry::new(name, target.unwrap_or_else(Target::Invalid));
    entry.json = Some(json.get().into());
    entry.variables = expander.into_used();
    if let Err(cause) = fields.choose_tools(&mut entry) {
        entry.target = Target::Invalid(cause);
    }
    entry
}

impl<'a> Fields<'a> {
    fn of(json: &'a RawValue) -> Option<Self> {
        let mut fields = filled(json)?;
        // Zed has had `"command": {"path": .., "args": .., "env": ..}`.
        if let Some(mut nested) = fields.get("command").and_then(|json| filled(json))
            && let Some(path) = nested.remove("path")
        {
            fields.extend(nested);
            fields.insert("command".into(), path);
        }
        Some(Self(fields))
    }

    fn target(&self, expander: &mut Expander) -> Result<Target, String> {
        let url = ["httpUrl", "serverUrl", "url"]
            .into_iter()
            .find(|key| self.has(key));
        let kinds = ["type", "transport", "transportType"].into_iter();
        let kind = kinds.filter_map(|key| self.get(key)).find_map(scalar);
        let kind = kind.map(|kind| folded(&kind)).unwrap_or_default();
        match (kind.as_str(), self.has("command"), url) {
            ("sse", ..) => Err(OLD_SSE.into()),
            ("stdio" | "local", true, _) | ("", true, None) => self.program(expander),
            ("http" | "streamablehttp" | "httpstream" | "remote", _, Some(key))
            | ("", false, Some(key)) => Ok(Target::Url {
                url: expander.expand(self.text(key)?.trim())?,
                headers: self.map("headers", expander)?,
            }),
            ("", true, Some(_)) => Err("it has both `command` and a URL: keep one".into()),
            (_, false, None) => Err("it needs `command` or `url`".into()),
            _ => Err(
                "its `type` must be \"stdio\" with a `command`, or \"http\" with a `url`".into(),
            ),
        }
    }

    fn program(&self, expander: &mut Expander) -> Result<Target, String> {
        if self.has("envFile") {
            return Err(NO_ENV_FILE.into());
        }
        let mut words = self.command()?;
        words.extend(self.list("args")?);
        // Guides for Windows have this in front of `npx`.
        if let [cmd, flag, _, ..] = &words[..]
            && matches!(cmd.as_str(), "cmd" | "cmd.exe")
            && flag.eq_ignore_ascii_case("/c")
        {
            words.drain(..2);
        }
        let mut words = words.iter().map(|word| expander.expand_path(word));
        let command = words.next().ok_or("its `command` is empty")??;
        let args = words.collect::<Result<_, _>>()?;
        let cwd = self
            .has("cwd")
            .then(|| expander.expand_path(&self.text("cwd")?));
        let env = if self.has("env") {
            "env"
        } else {
            "environment"
        };
        Ok(Target::Program(Program {
            command,
            args,
            cwd: cwd.transpose()?.map(Into::into),
            env: self.map(env, expander)?,
        }))
    }

    /// A program, or with it its arguments: as a list, or as a line such as `npx -y server`.
    fn command(&self) -> Result<Vec<String>, String> {
        let Ok(line) = self.text("command") else {
            return self.list("command");
        };
        let words: Vec<_> = line.split_whitespace().map(str::to_owned).collect();
        // A path may have spaces in it.
        if words
            .first()
            .is_some_and(|first| first.contains(['/', '$']))
        {
            return Ok(vec![line.trim().into()]);
        }
        match line.contains(['"', '\'', '\\']) {
            true => Err("its `command` must name a program alone, with the rest in `args`".into()),
            false => Ok(words),
        }
    }

    fn choose_tools(&self, entry: &mut ServerEntry) -> Result<(), String> {
        entry.is_disabled =
            self.flag("disabled")? == Some(true) || self.flag("enabled")? == Some(false);
        entry.only = self.list("includeTools")?;
        entry.except = [self.list("excludeTools")?, self.list("disabledTools")?].concat();
        Ok(())
    }

    fn get(&self, key: &str) -> Option<&'a RawValue> {
        self.0.get(&folded(key)).copied()
    }

    fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    fn text(&self, key: &str) -> Result<String, String> {
        let text = self.get(key).and_then(scalar);
        text.ok_or_else(|| format!("its `{key}` must be a string"))
    }

    fn flag(&self, key: &str) -> Result<Option<bool>, String> {
        let Some(json) = self.get(key) else {
            return Ok(None);
        };
        match scalar(json).map(|text| folded(&text)).as_deref() {
            Some("true" | "1") => Ok(Some(true)),
            Some("false" | "0") => Ok(Some(false)),
            _ => Err(format!("its `{key}` must be true or false")),
        }
    }

    fn list(&self, key: &str) -> Result<Vec<String>, String> {
        let Some(json) = self.get(key) else {
            return Ok(Vec::new());
        };
        let items = serde_json::from_str::<Vec<&RawValue>>(json.get()).ok();
        let items = items.and_then(|items| items.into_iter().map(scalar).collect());
        items.ok_or_else(|| format!("its `{key}` must be a list of strings"))
    }

    fn map(&self, key: &str, expander: &mut Expander) -> Result<Vec<(String, String)>, String> {
        let Some(json) = self.get(key).filter(|json| json.get() != "[]") else {
            return Ok(Vec::new());
        };
        let misfit = || format!("its `{key}` must be an object with a string for each name");
        let mut pairs = Vec::new();
        for (name, value) in object(json).ok_or_else(misfit)? {
            if value.get() != "null" {
                let value = scalar(value).ok_or_else(misfit)?;
                pairs.push((name, expander.expand_setting(&value)?));
            }
        }
        Ok(pairs)
    }
}

/// An object's fields by [`folded`] name, less those that are `null` or `""`, as forms save what was left empty.
fn filled(json: &RawValue) -> Option<Object<'_>> {
    let fields = object(json)?.into_iter();
    let fields = fields.filter(|(_, value)| !matches!(value.get(), "null" | "\"\""));
    Some(fields.map(|(key, it)| (folded(&key), it)).collect())
}

/// A string, or a number or boolean as it is written.
fn scalar(json: &RawValue) -> Option<String> {
    match json.get().as_bytes().first()? {
        b'"' => serde_json::from_str(json.get()).ok(),
        b'{' | b'[' | b'n' => None,
        _ => Some(json.get().into()),
    }
}
