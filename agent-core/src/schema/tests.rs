use serde_json::json;

use super::{check, pattern};

#[test]
fn each_rule_passes_one_value_and_fails_another() {
    let tree = json!({"properties": {"n": {"maximum": 1}, "next": {"$ref": "#"}}});
    let closed = json!({"oneOf": [{"properties": {"a": true}}], "unevaluatedProperties": false});
    for (schema, good, bad) in [
        (json!({"type": ["integer", "null"]}), json!(2.0), json!(2.5)),
        (json!({"enum": [1, "a"]}), json!(1.0), json!("b")),
        (
            json!({"maximum": u64::MAX - 1}),
            json!(u64::MAX - 1),
            json!(u64::MAX),
        ),
        (json!({"exclusiveMinimum": 0}), json!(0.1), json!(0)),
        (json!({"multipleOf": 0.1}), json!(0.3), json!(0.35)),
        (json!({"maxLength": 2}), json!("é中"), json!("abc")),
        (json!({"pattern": "^a+$"}), json!("aa"), json!("ab")),
        (json!({"minItems": 1}), json!([1]), json!([])),
        (json!({"uniqueItems": true}), json!([1, 2]), json!([1, 1])),
        (json!({"contains": {"const": 1}}), json!([2, 1]), json!([2])),
        (
            json!({"prefixItems": [{"const": 1}], "items": false}),
            json!([1]),
            json!([1, 2]),
        ),
        (json!({"required": ["a"]}), json!({"a": null}), json!({})),
        (
            json!({"properties": {"a": {"type": "string"}}}),
            json!({"a": null}),
            json!({"a": 1}),
        ),
        (
            json!({"patternProperties": {"^\\d+$": true}, "additionalProperties": false}),
            json!({"1": 1}),
            json!({"a": 1}),
        ),
        (
            json!({"oneOf": [{"minimum": 1}, {"maximum": 2}]}),
            json!(3),
            json!(2),
        ),
        (
            json!({"if": {"minimum": 5}, "then": {"not": {"const": 6}}}),
            json!(7),
            json!(6),
        ),
        (
            tree,
            json!({"next": {"n": 1}}),
            json!({"next": {"next": {"n": 2}}}),
        ),
        (closed, json!({"a": 1}), json!({"b": 1})),
    ] {
        assert_eq!(check(&schema, &good), Ok(()), "{schema}");
        assert!(check(&schema, &bad).is_err(), "{schema}");
    }
    assert!(check(&json!({"$ref": "#"}), &json!(1)).is_err());
}

#[test]
fn patterns_match_as_in_javascript() {
    for (pattern, good, bad) in [
        (r"^[A-Z]{2,3}-\d+$", "AB-12", "ABCD-1"),
        (
            r"^(feat|fix)(\([\w-]+\))?: \S.*?$",
            "fix(a-b): x",
            "fix(): x",
        ),
        (r"^(?!-)[^\s/]+\.rs$", "a.rs", "-a.rs"),
        (r"b{2}", "abba", "aba"),
        (r"^(a*)*\u00e9$", "aaé", &"a".repeat(500)),
    ] {
        assert_eq!(
            [good, bad].map(|text| pattern::is_found(pattern, text)),
            [Some(true), Some(false)],
            "{pattern}"
        );
    }
    for unknown in [r"(a)\1", r"\p{L}", "(?i)a", "a)", "[a"] {
        assert_eq!(pattern::is_found(unknown, "a"), None, "{unknown}");
    }
}
