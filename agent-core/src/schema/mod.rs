//! Checks a value against a JSON Schema of draft 2020-12.
//!
//! `format` only describes, as the draft says. A reference must point into the schema itself.

mod pattern;

use std::cmp::Ordering;
use std::collections::HashSet;

use serde_json::{Number, Value};

use crate::message::JsonObject;

/// A schema can refer to itself without going into the value.
const MAX_DEPTH: usize = 400;

type Checked = Result<(), String>;

/// Fails with the first rule that `value` breaks, and where.
pub(crate) fn check(schema: &Value, value: &Value) -> Checked {
    Validator {
        root: schema,
        path: "$",
        depth: 0,
    }
    .check(schema, value)
}

/// Checks the value at `path` against parts of the schema `root`.
#[derive(Clone, Copy)]
struct Validator<'a> {
    root: &'a Value,
    path: &'a str,
    depth: usize,
}

impl Validator<'_> {
    fn check(mut self, schema: &Value, value: &Value) -> Checked {
        self.depth += 1;
        self.require(self.depth <= MAX_DEPTH, || "nests too deeply".into())?;
        self.require(schema != false, || "is not allowed".into())?;
        if let Some(target) = schema["$ref"]
            .as_str()
            .and_then(|path| self.root.pointer(path.strip_prefix('#')?))
        {
            self.check(target, value)?;
        }
        self.kind(schema, value)?;
        self.combinations(schema, value)?;
        match value {
            Value::Number(number) => self.number(schema, number),
            Value::String(text) => self.string(schema, text),
            Value::Array(items) => self.array(schema, items),
            Value::Object(fields) => self.object(schema, fields),
            Value::Null | Value::Bool(_) => Ok(()),
        }
    }

    fn within(self, step: std::fmt::Arguments<'_>, schema: &Value, value: &Value) -> Checked {
        Validator {
            path: &format!("{}{step}", self.path),
            ..self
        }
        .check(schema, value)
    }

    fn require(self, holds: bool, fault: impl FnOnce() -> String) -> Checked {
        if holds {
            Ok(())
        } else {
            Err(format!("{} {}", self.path, fault()))
        }
    }

    fn kind(self, schema: &Value, value: &Value) -> Checked {
        if let Some(kind) = schema.get("type") {
            let kinds = kind
                .as_array()
                .map_or(std::slice::from_ref(kind), Vec::as_slice);
            self.require(kinds.iter().any(|kind| has_type(value, kind)), || {
                format!("must have the type {kind}")
            })?;
        }
        if let Some(only) = schema.get("const") {
            self.require(are_equal(only, value), || format!("must be {only}"))?;
        }
        let is_listed = list(schema, "enum")
            .iter()
            .any(|choice| are_equal(choice, value));
        self.require(is_listed || schema.get("enum").is_none(), || {
            format!("must be one of {}", schema["enum"])
        })
    }

    fn combinations(self, schema: &Value, value: &Value) -> Checked {
        list(schema, "allOf")
            .iter()
            .try_for_each(|part| self.check(part, value))?;
        for (keyword, most) in [("anyOf", usize::MAX), ("oneOf", 1)] {
            let choices = list(schema, keyword);
            let faults: Vec<_> = choices
                .iter()
                .filter_map(|choice| self.check(choice, value).err())
                .collect();
            let fitting = choices.len() - faults.len();
            self.require(fitting > 0 || choices.is_empty(), || {
                format!("fits none of its forms ({})", faults.join("; "))
            })?;
            self.require(fitting <= most, || "fits more than one of its forms".into())?;
        }
        if let Some(barred) = schema.get("not") {
            self.require(self.check(barred, value).is_err(), || {
                format!("must not fit {barred}")
            })?;
        }
        match schema
            .get("if")
            .map(|condition| self.check(condition, value))
        {
            Some(Ok(())) => self.check(&schema["then"], value),
            Some(Err(_)) => self.check(&schema["else"], value),
            None => Ok(()),
        }
    }

    fn number(self, schema: &Value, number: &Number) -> Checked {
        let bounds = [
            ("minimum", Ordering::is_ge as fn(Ordering) -> bool),
            ("maximum", Ordering::is_le),
            ("exclusiveMinimum", Ordering::is_gt),
            ("exclusiveMaximum", Ordering::is_lt),
        ];
        for (keyword, holds) in bounds {
            if let Some(bound) = schema[keyword].as_number() {
                self.require(compare(number, bound).is_none_or(holds), || {
                    format!("is {number}, and its {keyword} is {bound}")
                })?;
            }
        }
        let Some((step, number)) = schema["multipleOf"].as_f64().zip(number.as_f64()) else {
            return Ok(());
        };
        let times = number / step;
        self.require((times - times.round()).abs() < 1e-9, || {
            format!("must be a multiple of {step}")
        })
    }

    fn count(self, schema: &Value, what: &str, count: usize) -> Checked {
        for (end, barred) in [("min", Ordering::Less), ("max", Ordering::Greater)] {
            if let Some(bound) = schema[format!("{end}{what}")].as_u64() {
                self.require((count as u64).cmp(&bound) != barred, || {
                    format!("has a count of {count}, and its {end}{what} is {bound}")
                })?;
            }
        }
        Ok(())
    }

    fn string(self, schema: &Value, text: &str) -> Checked {
        self.count(schema, "Length", text.chars().count())?;
        let Some(pattern) = schema["pattern"].as_str() else {
            return Ok(());
        };
        self.require(pattern::is_found(pattern, text) != Some(false), || {
            format!("must match {pattern}")
        })
    }

    fn array(self, schema: &Value, items: &[Value]) -> Checked {
        self.count(schema, "Items", items.len())?;
        if schema["uniqueItems"] == true {
            let distinct: HashSet<_> = items.iter().collect();
            self.require(distinct.len() == items.len(), || {
                "must hold no item twice".into()
            })?;
        }
        if let Some(wanted) = schema.get("contains") {
            let found = items
                .iter()
                .filter(|item| self.check(wanted, item).is_ok())
                .count();
            self.require(found > 0 || schema["minContains"] == 0, || {
                format!("must hold an item that fits {wanted}")
            })?;
            self.count(schema, "Contains", found)?;
        }
        items.iter().enumerate().try_for_each(|(index, item)| {
            let rule = list(schema, "prefixItems")
                .get(index)
                .unwrap_or(&schema["items"]);
            self.within(format_args!("[{index}]"), rule, item)
        })
    }

    fn object(self, schema: &Value, fields: &JsonObject) -> Checked {
        self.count(schema, "Properties", fields.len())?;
        let required = list(schema, "required");
        let dependent = fields
            .keys()
            .flat_map(|name| list(&schema["dependentRequired"], name));
        for name in required.iter().chain(dependent).filter_map(Value::as_str) {
            self.require(fields.contains_key(name), || {
                format!("lacks the field `{name}`")
            })?;
        }
        for (name, value) in fields {
            let step = format_args!(".{name}");
            if let Some(rule) = schema.get("propertyNames") {
                self.within(step, rule, &name.as_str().into())?;
            }
            let named = schema["properties"].get(name);
            // Our schemas leave `null` out of an optional field's type, and it means the same as no field.
            if named.is_some() && value.is_null() && !required.iter().any(|other| other == name) {
                continue;
            }
            let patterns = schema["patternProperties"]
                .as_object()
                .into_iter()
                .flatten();
            let matching =
                patterns.filter(|(pattern, _)| pattern::is_found(pattern, name) != Some(false));
            let mut rules: Vec<_> = named
                .into_iter()
                .chain(matching.map(|(_, rule)| rule))
                .collect();
            if rules.is_empty() {
                let unevaluated = schema
                    .get("unevaluatedProperties")
                    .filter(|_| !names(schema, name));
                rules.extend(schema.get("additionalProperties").or(unevaluated));
            }
            rules
                .into_iter()
                .try_for_each(|rule| self.within(step, rule, value))?;
        }
        Ok(())
    }
}

/// Whether `schema`, or any that it combines, may have a rule for the field `name`.
fn names(schema: &Value, name: &str) -> bool {
    let mut parts = ["allOf", "anyOf", "oneOf"]
        .into_iter()
        .flat_map(|keyword| list(schema, keyword));
    schema["properties"].get(name).is_some()
        || schema.get("$ref").is_some()
        || parts.any(|part| names(part, name))
}

fn list<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema[keyword].as_array().map_or(&[], Vec::as_slice)
}

fn has_type(value: &Value, kind: &Value) -> bool {
    match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
        Value::Number(number) => {
            kind == "number"
                || (kind == "integer"
                    && number.as_f64().is_some_and(|number| number.fract() == 0.0))
        }
    }
}

fn are_equal(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => compare(one, other) == Some(Ordering::Equal),
        _ => one == other,
    }
}

/// Whole numbers are compared as such, since a float cannot tell large ones apart.
fn compare(one: &Number, other: &Number) -> Option<Ordering> {
    match one.as_i128().zip(other.as_i128()) {
        Some((one, other)) => Some(one.cmp(&other)),
        None => one.as_f64()?.partial_cmp(&other.as_f64()?),
    }
}

#[cfg(test)]
mod tests;
