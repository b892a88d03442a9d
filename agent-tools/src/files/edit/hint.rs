//! Shows where an edit's text nearly matched.

use std::collections::HashMap;

use agent_jail::diff::common_start;
use unicode_normalization::UnicodeNormalization;

use crate::files::call::Call;

const MOST_LINES_SHOWN: usize = 6;
/// Below this share of common letter pairs, a line is not worth showing.
const LEAST_LIKENESS: f32 = 0.4;

/// The lines of the redacted `text` that are most like `wanted`, and the likely cause of the miss.
pub(super) fn nearest(call: &Call, text: &str, wanted: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    let wanted: Vec<_> = wanted.lines().collect();
    let Some(start) = by_equal_lines(&lines, &wanted).or_else(|| by_likeness(&lines, &wanted))
    else {
        return "Nothing in it comes close. Read the file again.".into();
    };
    let block = &lines[start..lines.len().min(start + wanted.len())];
    let differs = block
        .iter()
        .zip(&wanted)
        .position(|(line, wanted)| line != wanted)
        .unwrap_or(0);
    let mut hint =
        String::from("The nearest lines, with → for a tab and · for a space at either end:");
    for (index, line) in block
        .iter()
        .enumerate()
        .skip(differs.saturating_sub(1))
        .take(MOST_LINES_SHOWN)
    {
        let shown = call.clip_around(line, common_start(line, wanted[index]));
        hint += &format!("\n{}\t{}", start + index + 1, visible(&shown));
    }
    let indent = |lines: &[&str], with| lines.iter().any(|line| line.starts_with(with));
    if indent(block, '\t') && !indent(&wanted, '\t') && indent(&wanted, ' ') {
        hint += "\nThe file uses tabs here, and old_text uses spaces.";
    } else if indent(&wanted, '\t') && !indent(block, '\t') && indent(block, ' ') {
        hint += "\nThe file uses spaces here, and old_text uses tabs.";
    } else if wanted.iter().all(|line| {
        line.split_once('\t')
            .is_some_and(|it| it.0.trim().parse::<u32>().is_ok())
    }) {
        hint += "\nLeave the line numbers out of old_text.";
    } else if let Some((line, wanted)) = block.iter().zip(&wanted).nth(differs) {
        hint += unseen_difference(line, wanted);
    }
    hint
}

/// Explains a difference between two lines that look the same.
fn unseen_difference(line: &str, wanted: &str) -> &'static str {
    let hidden = |text: &str| String::from_iter(text.chars().filter(|c| is_invisible(*c)));
    let composed = |text: &str| text.nfc().collect::<String>();
    if hidden(line) != hidden(wanted) {
        "\nThey differ in invisible characters, such as a NUL or a CR, which are shown as \\u{…}."
    } else if !line.contains(wanted) && composed(line).contains(&composed(wanted)) {
        "\nThe file has decomposed accents (another Unicode normal form). Edit one word at a time."
    } else {
        ""
    }
}

fn is_invisible(c: char) -> bool {
    let is_format =
        matches!(c as u32, 0xAD | 0x200B..=0x200F | 0x202A..=0x202E | 0x2060..=0x2069 | 0xFEFF);
    is_format || c.is_control() && c != '\t'
}

fn without_blanks(line: &str) -> String {
    let is_seen = |c: &char| !c.is_whitespace() && !is_invisible(*c);
    line.chars().filter(is_seen).collect()
}

/// Each line of the file that equals a wanted one, blanks aside, votes for where the block begins.
fn by_equal_lines(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let offsets: HashMap<_, _> = wanted
        .iter()
        .enumerate()
        .rev()
        .map(|(at, line)| (without_blanks(line), at))
        .collect();
    let mut votes = vec![0; lines.len()];
    for (at, line) in lines.iter().map(|line| without_blanks(line)).enumerate() {
        // A lone bracket says nothing about the place.
        if let Some(offset) = offsets
            .get(&line)
            .filter(|_| line.contains(char::is_alphanumeric))
        {
            votes[at.saturating_sub(*offset)] += line.len();
        }
    }
    votes
        .iter()
        .enumerate()
        .rev()
        .max_by_key(|(_, votes)| **votes)
        .filter(|(_, votes)| **votes > 0)
        .map(|it| it.0)
}

/// Compares the longest wanted line with each line by their pairs of bytes, in time linear in the file.
fn by_likeness(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let (offset, longest) = wanted
        .iter()
        .enumerate()
        .max_by_key(|(_, line)| line.trim().len())?;
    let mut unmatched = vec![0_i32; 1 << 16];
    pairs(longest).for_each(|pair| unmatched[pair] += 1);
    let wanted_pairs = pairs(longest).len();
    let mut likeness = |line: &str| {
        // Each wanted pair counts once, or `v70000` would be as near to `v7000` as that is itself.
        let mut common = 0;
        for pair in pairs(line) {
            common += usize::from(unmatched[pair] > 0);
            unmatched[pair] -= 1;
        }
        pairs(line).for_each(|pair| unmatched[pair] += 1);
        2.0 * common as f32 / (wanted_pairs + pairs(line).len()).max(1) as f32
    };
    let scores = lines.iter().map(|line| likeness(line)).enumerate().rev();
    let (at, score) = scores.max_by(|a, b| a.1.total_cmp(&b.1))?;
    (score >= LEAST_LIKENESS).then(|| at.saturating_sub(offset))
}

fn pairs(line: &str) -> impl ExactSizeIterator<Item = usize> {
    line.trim()
        .as_bytes()
        .windows(2)
        .map(|pair| usize::from(pair[0]) << 8 | usize::from(pair[1]))
}

fn visible(line: &str) -> String {
    let spell = |c: char| match is_invisible(c) {
        true => c.escape_unicode().to_string(),
        false => c.to_string(),
    };
    let line = String::from_iter(line.chars().map(spell));
    let (indent, rest) = line.split_at(line.len() - line.trim_start().len());
    let (middle, trailing) = rest.split_at(rest.trim_end().len());
    [
        &indent.replace(' ', "·"),
        middle,
        &trailing.replace(' ', "·"),
    ]
    .concat()
    .replace('\t', "→")
}
