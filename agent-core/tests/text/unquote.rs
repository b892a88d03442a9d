use agent_core::text::without_values;

#[test]
fn a_long_word_is_shown_only_where_it_reads_as_a_name() {
    for (place, word, is_shown) in [
        ("expected `@`", "Tw3lve-bytes", true),
        ("expected `@`", "Th1rteen-byte", false),
        ("expected `@`", "connect_timeout_seconds", true),
        ("expected `@`", "maxOutputTokens", false),
        ("expected `@`", &"a".repeat(30), true),
        ("expected `@`", &"a".repeat(31), false),
        ("unknown field `@`", "maxOutput-tokens_", true),
        ("unknown field `@`", "maxOutputTokens2", false),
        ("unknown variant `@`", "correcthorsebattery", false),
    ] {
        let shown = if is_shown { word } else { "[REDACTED]" };
        assert_eq!(
            without_values(&place.replace('@', word)),
            place.replace('@', shown)
        );
    }
}

#[test]
fn a_quoted_string_is_left_out_whole() {
    assert_eq!(
        without_values(r#"invalid type: string "a \" b \\", expected string "c" or none"#),
        "invalid type: string, expected string or none"
    );
}

#[test]
fn the_excerpt_of_the_faulty_line_is_left_out() {
    let message =
        "parse error at line 12, column 7\n   |\n12 | key = hunter2\n   |       ^\nexpected a | b";
    assert_eq!(
        without_values(message),
        "parse error at line 12, column 7\nexpected a | b"
    );
}
