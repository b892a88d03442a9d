/// Why what a script would do cannot be known. It completes "The command cannot be judged, as".
pub(super) type Unclear = &'static str;

pub(super) const SYNTAX: Unclear = "its syntax is wrong, or too unusual to be sure of";
pub(super) const OPTIONS: Unclear =
    "what it runs depends on an option or a value that is not understood";
pub(super) const ARITHMETIC: Unclear = "its arithmetic is on text that bash could run as code";
