//! The everyday commands that look at, build or test a project.
//!
//! Further words only say what one of these works on, whereas `uv run`, `git clean` or `rm a` become something else.
//! The table only ever spares a question.

use super::shell::Word;

/// How each starts, and the words of which one must follow. `*` stands for the name of a script or a target.
const ROUTINES: &[(&str, &str)] = &[
    ("bun run", "*"),
    ("cargo", "bench build check clippy doc fmt test tree"),
    ("git", "add blame commit diff log ls-files show status"),
    ("go", "build test vet"),
    ("make", "*"),
    ("npm", "test"),
    ("npm run", "*"),
    ("pnpm", "test"),
    ("pnpm run", "*"),
    ("python -m", "pytest unittest"),
    ("python3 -m", "pytest unittest"),
    ("uv run", "pytest"),
    ("yarn", "test"),
    ("yarn run", "*"),
    ("", "cat diff du grep head ls pytest stat tail wc"),
];

/// How many of the `arguments` name the routine, if the command is one.
pub(super) fn subcommands(program: &str, arguments: &[Word]) -> Option<usize> {
    let is_name = |word: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_:".contains(c);
        !word.starts_with('-') && word.chars().all(is_plain)
    };
    ROUTINES.iter().find_map(|(start, choices)| {
        let known = arguments.iter().map_while(Word::known);
        let mut words = [program].into_iter().chain(known);
        let start = start.split_whitespace();
        let has_start = start.clone().all(|own| words.next() == Some(own));
        let last = words.next()?;
        let is_choice = match *choices {
            "*" => is_name(last),
            _ => choices.split(' ').any(|choice| choice == last),
        };
        (has_start && is_choice).then(|| start.count())
    })
}
