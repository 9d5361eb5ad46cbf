//! Valid escapes that were probably meant as a backslash and a letter: `\frac`, `src\test\new.txt`.

use std::cell::LazyCell;
use std::ops::Range;

use super::paths::{follows_drive, has_extension, in_name, is_anchor, is_word};
use super::text::Text;

/// How far the dollar signs of a formula are looked for.
const REACH: usize = 40;
/// Names of files and folders that are no words without their first letter.
#[rustfmt::skip]
const NAMES: &[&str] = &[
    "name", "network", "new", "nginx", "node", "node_modules", "nodejs", "notebook", "notebooks",
    "notes", "npm", "table", "target", "task", "tasks", "temp", "template", "templates", "test",
    "testing", "tests", "tmp", "todo", "tool", "tools", "train", "trash",
];
/// The commands that start like an escape.
#[rustfmt::skip]
const LATEX: &[&str] = &[
    "nabla", "ne", "neg", "neq", "newcommand", "newline", "newpage", "nexists", "ngeq", "ni",
    "nleq", "nmid", "noindent", "nonumber", "not", "notin", "nu", "rangle", "rbrace", "rceil",
    "ref", "rfloor", "rho", "right", "rightarrow", "rightleftharpoons", "rm", "rvert", "tag", "tan",
    "tanh", "tau", "text", "textbf", "textit", "textrm", "texttt", "tfrac", "therefore", "theta",
    "tilde", "times", "title", "to", "top", "triangle",
];

pub fn is_latex_command(word: &[u8]) -> bool {
    LATEX.iter().any(|command| command.as_bytes() == word)
}

/// `escapes` are offsets in rising order.
pub fn has_doubtful_escape(content: Text, mut escapes: impl Iterator<Item = usize>) -> bool {
    let (mut path_end, mut quoted) = (0, None);
    let has_columns = LazyCell::new(|| has_columns(content));
    escapes.any(|at| match content.rest(at + 1) {
        [b'b', ..] | [b'r', b'a'..=b'z', ..] => true,
        [b'f', next, ..] => is_word(*next),
        [b'n' | b't', b'a'..=b'z', ..] => {
            starts_command(content, at)
                || (at >= path_end && is_path(content, at, &mut path_end, || *has_columns))
        }
        // No writer spells a printable character by its number.
        [b'x', b'2'..=b'7', ..] => true,
        // In `printf '\x1b'` the escape is the inner string's own.
        [b'x' | b'v' | b'U', ..] => quoted.get_or_insert_with(|| quotes(content)).contains(&at),
        _ => false,
    })
}

/// Whether a tab stands within a line, before what starts no name of a file.
fn has_columns(content: Text) -> bool {
    memchr::memmem::find_iter(content.0, "\\t").any(|at| {
        let starts_line = at == 0 || content.has_before(at, "\\n") || content.has_before(at, "\\t");
        let starts_cell = matches!(content.byte(at + 2), b'0'..=b'9' | b'A'..=b'Z');
        starts_cell && !starts_line && content.before(at) != b'\\'
    })
}

/// From the first quote to the last.
fn quotes(content: Text) -> Range<usize> {
    let first = memchr::memchr2(b'"', b'\'', content.0);
    first.unwrap_or(0)..memchr::memrchr2(b'"', b'\'', content.0).unwrap_or(0)
}

fn starts_command(content: Text, at: usize) -> bool {
    let end = content.run_end(at + 1, |byte| byte.is_ascii_alphabetic());
    let word = content.slice(at + 1, end);
    if !is_latex_command(word) {
        return false;
    }
    // What follows the first letter of a short command may be a word: `\nmid = 3`.
    let spaced = content.before(at) == b' ' && content.byte(end) == b' ';
    (word.len() > 4 && word != b"nexists")
        || b"{^".contains(&content.byte(end))
        || (spaced && (word.len() > 2 || word == b"to"))
        || in_formula(content, at, end)
}

fn in_formula(content: Text, at: usize, end: usize) -> bool {
    let dollars = |at: usize| content.byte(at) == b'$';
    let before = (0..at).rev().filter(|&at| starts_character(content, at));
    let after = (end..content.len()).filter(|&at| starts_character(content, at));
    let open = before.take(REACH).find(|&at| dollars(at));
    let close = after.take(REACH).find(|&at| dollars(at));
    open.is_some_and(|open| open == 0 || b" (".contains(&content.before(open)))
        && close.is_some_and(|close| content.is_among_or_end(close + 1, b" .,;:)"))
}

fn starts_character(content: Text, at: usize) -> bool {
    content.byte(at) & 0xC0 != 0x80
}

/// Whether the letter of the escape at `at` and the next one can begin a name.
fn starts_name(content: Text, at: usize) -> bool {
    match content.rest(at) {
        [b'\\', b'n', next, ..] => b"aeioupg".contains(next),
        [b'\\', b't', next, ..] => b"aeiouyhrwmsx".contains(next),
        _ => false,
    }
}

/// Whether the names joined by escapes from `at` on show two signs of a path. Finds their `end`.
fn is_path(content: Text, at: usize, end: &mut usize, has_columns: impl Fn() -> bool) -> bool {
    if !starts_name(content, at) {
        return false;
    }
    // `A:`, `B:` and `Q:` label the lines of a dialogue.
    let drive = follows_drive(content, at) && !b"ABQ".contains(&content.byte(at - 2));
    let mut start = if drive {
        at - 2
    } else {
        content.run_start(at, in_name)
    };
    let backslashes = start - content.run_start(start, |byte| byte == b'\\');
    let doubled = backslashes > 0 && backslashes.is_multiple_of(2);
    // After an odd number, the first letter belongs to an escape.
    start += backslashes % 2;
    while start < at && !starts_character(content, start) {
        start += 1;
    }
    let mut name = content.slice(start, at);
    if name.is_empty() {
        return false;
    }
    // In `(2024).` the dot ends a sentence.
    let ends_sentence = name == b"." && b")]}>*".contains(&content.before(start));
    let anchored = drive || doubled || (is_anchor(name) && !ends_sentence);
    let (mut has_tab, mut known) = (false, false);
    *end = at;
    let continues =
        |at| starts_name(content, at) || matches!(content.rest(at), [b'\\', b't', b'a'..=b'z', ..]);
    while continues(*end) && !has_extension(Text(name)) {
        let name_end = content.run_end(*end + 1, in_name);
        name = content.slice(*end + 1, name_end);
        let stem = name.split(|&byte| byte == b'.').next().unwrap_or(name);
        known |= NAMES.iter().any(|known| known.as_bytes() == stem);
        has_tab |= name.starts_with(b"t");
        *end = name_end;
    }
    let is_control = |at| content.has_any(at, &["\\n", "\\r", "\\t"]);
    let in_table =
        is_control(start.wrapping_sub(2)) || is_control(*end) || content.has(*end, "://");
    let name = name.strip_suffix(b".").unwrap_or(name);
    let is_file = has_extension(Text(name)) && content.byte(*end) != b'(';
    let strong = u8::from(anchored) + u8::from(is_file) + u8::from(known);
    let weak = (has_tab && !in_table && !has_columns()) || (start == 0 && *end == content.len());
    *end > at && strong + u8::from(weak) >= 2
}
