use agent_core::text::{Capture, Keep, Limit, MASK, Redactor, truncate};

#[test]
fn a_mask_written_over_a_secret_is_found_even_beside_an_old_mask() {
    let redactor = Redactor::new();
    redactor.register("real-key-value");
    for old in [
        "key=real-key-value\nport=1\n",
        "# logs show [REDACTED]\nkey=real-key-value\nport=1\n",
    ] {
        let written_back = redactor.redact(old).replace("port=1", "port=2");
        assert_eq!(redactor.introduced_marker(old, &written_back), Some(MASK));
        assert_eq!(
            redactor.introduced_marker(old, &old.replace("port=1", "port=2")),
            None
        );
    }
}

#[test]
fn a_file_about_masks_can_gain_another() {
    assert_eq!(
        Redactor::new().introduced_marker("a [REDACTED]", "a [REDACTED] b [REDACTED]"),
        None
    );
    assert_eq!(
        Redactor::new().introduced_marker("", "a [REDACTED]"),
        Some(MASK)
    );
}

#[test]
fn every_marker_that_the_pipeline_writes_is_recognised() {
    let old = "line\n".repeat(50);
    let mut capture = Capture::new(1000);
    capture.push(old.as_bytes());
    let limits = [Limit::Bytes(60), Limit::Chars(9), Limit::Lines(2)];
    let cuts = limits.map(|limit| truncate(&old, limit, Keep::Middle).text.into_owned());
    for shown in cuts.into_iter().chain([capture.finish().text]) {
        let marker = shown.lines().find(|line| line.starts_with('['));
        assert!(marker.is_some());
        assert_eq!(Redactor::new().introduced_marker(&old, &shown), marker);
        assert_eq!(
            Redactor::new().introduced_marker(&shown, &format!("{shown}more")),
            None
        );
    }
}

#[test]
fn code_that_formats_a_marker_is_not_one() {
    let code = r#"format!("[truncated: {kept} of {total} bytes]"); // [truncated:  of  lines]"#;
    assert_eq!(Redactor::new().introduced_marker("", code), None);
}
