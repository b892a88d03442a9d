//! Tells the frames of a progress bar from text that merely has a carriage return in it.

/// A counter with no other sign is taken for one after this many frames.
const COUNTER_FRAMES: usize = 8;

/// What is known of the line that is being written. When in doubt, a frame is kept.
#[derive(Default)]
pub(super) struct Frames {
    /// What stood before the last carriage return, until the frame after it is complete.
    pub earlier: Option<String>,
    /// The program has shown that it draws over this line.
    pub is_redrawn: bool,
    kept: usize,
}

impl Frames {
    pub fn is_plain(&self) -> bool {
        self.earlier.is_none() && !self.is_redrawn && self.kept == 0
    }

    /// The earlier frame, unless `frame` takes its place.
    pub fn settle(&mut self, frame: &str) -> Option<String> {
        let earlier = self.earlier.take()?;
        self.is_redrawn |= earlier.trim().is_empty()
            || has_bar(&earlier)
            || has_indicator(&earlier) && has_indicator(frame) && label(&earlier) == label(frame)
            || self.kept >= COUNTER_FRAMES && counts(&earlier, frame);
        self.kept += 1;
        (!self.is_redrawn).then_some(earlier)
    }
}

fn has_bar(frame: &str) -> bool {
    let is_drawn = |c: char| matches!(c, '█'..='▓' | '━' | '\u{2800}'..='\u{28FF}');
    frame.contains("[=") || frame.contains("[#") || frame.contains(is_drawn)
}

/// A percentage, a fraction or a spinner.
fn has_indicator(frame: &str) -> bool {
    let is_number = |text: &str| text.parse::<f32>().is_ok();
    let is_fraction = |word: &str| {
        word.split_once('/')
            .is_some_and(|(a, b)| is_number(a) && is_number(b))
    };
    let mut words = frame.split([' ', '(', ')', '[', ']', ',', '|']);
    let mut ends = frame.split(' ').take(1).chain(frame.rsplit(' ').take(1));
    words.any(|word| word.ends_with('%') || is_fraction(word))
        || ends.any(|word| matches!(word, "|" | "/" | "-" | "\\"))
}

/// The letters before the first digit.
fn label(frame: &str) -> String {
    let start = frame.chars().take_while(|c| !c.is_ascii_digit());
    start.filter(|c| c.is_alphabetic()).collect()
}

/// Whether two frames are the same words with other numbers, and not rows of a table.
fn counts(earlier: &str, frame: &str) -> bool {
    let words = |text: &str| text.replace(|c: char| !c.is_alphabetic(), "");
    let is_row = frame.contains(['\t', ';']) || frame.contains(',') && !frame.contains(' ');
    !is_row && !words(frame).is_empty() && words(earlier) == words(frame)
}
