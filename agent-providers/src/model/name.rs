//! What a model's name tells about it.

/// The chat templates of these models are as strict as Mistral's own API, whoever serves them.
const MISTRAL_FAMILIES: &[&str] = &[
    "mistral",
    "mixtral",
    "ministral",
    "magistral",
    "codestral",
    "devstral",
    "pixtral",
];

/// A model's name as its maker spells it, without what a gateway or a cloud adds.
pub(super) struct Name(String);

impl Name {
    /// Takes forms such as `anthropic/claude-opus-4.5`, `claude-opus-4-5@20251101` and
    /// `us.anthropic.claude-opus-4-5-20251101-v1:0`.
    pub fn new(model: &str) -> Self {
        let model = model.to_ascii_lowercase();
        let name = model.rsplit('/').next().unwrap_or_default();
        let name = name.split(['@', ':']).next().unwrap_or_default();
        Self(match (name.find("claude-"), name.split_once("amazon.")) {
            (Some(start), _) => without_revision(&name[start..]).replace('.', "-"),
            (_, Some((_, nova))) => without_revision(nova).into(),
            _ => name.into(),
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn has(&self, word: &str) -> bool {
        self.0.contains(word)
    }

    pub fn is_claude(&self) -> bool {
        self.0.starts_with("claude-")
    }

    pub fn is_mistral(&self) -> bool {
        MISTRAL_FAMILIES.iter().any(|family| self.has(family))
    }

    /// The major and minor version, if the model is of `family` and its name has one.
    pub fn version(&self, family: &str) -> Option<(u32, u32)> {
        let words = self
            .0
            .strip_prefix(family)?
            .strip_prefix('-')?
            .split(['-', '.']);
        // A longer number is a date.
        let number = |word: &str| word.parse().ok().filter(|_| word.len() <= 2);
        // Only Claude has a word before its version.
        let mut numbers = words
            .map(number)
            .skip_while(|number| number.is_none() && self.is_claude());
        let major = numbers.next()??;
        let has_minor = self.is_claude() || self.0.contains('.');
        Some((
            major,
            numbers.next().flatten().filter(|_| has_minor).unwrap_or(0),
        ))
    }
}

fn without_revision(name: &str) -> &str {
    name.trim_end_matches("-v1").trim_end_matches("-v2")
}
