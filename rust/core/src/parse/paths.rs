//! Windows paths written with single backslashes, inside a string's content.

use super::text::Text;

#[derive(Clone, Copy)]
pub struct Path {
    /// The offset of its first backslash.
    pub start: usize,
    pub end: usize,
    /// It plainly begins there, so `\n` in it is not a line before it.
    pub anchored: bool,
}

pub fn is_word(byte: u8) -> bool {
    byte >= 0x80 || byte.is_ascii_alphanumeric()
}

pub fn in_name(byte: u8) -> bool {
    is_word(byte) || b"_.~%-".contains(&byte)
}

pub fn find_paths(content: Text) -> Vec<Path> {
    let mut paths = Vec::new();
    let (mut from, mut word_end) = (0, 0);
    while let Some(start) = content.find(from, "\\") {
        let path = if follows_drive(content, start) || starts_share(content, start) {
            // The second backslash of a share may be followed by "?".
            let body = start + if content.has(start, "\\\\?") { 3 } else { 0 };
            let end = content.run_end(body, |byte| !b"\"'`<>|*?/;&={\r\n".contains(&byte));
            Some(Path {
                start,
                end,
                anchored: true,
            })
        } else if start >= word_end {
            word_end = content.run_end(start, |byte| byte == b'\\' || in_name(byte));
            relative_path(content, start, word_end)
        } else {
            None
        };
        paths.extend(path);
        from = path.map_or(
            start + 1 + usize::from(content.has(start, "\\\\")),
            |path| path.end,
        );
    }
    paths
}

pub fn ends_in_path(content: Text) -> bool {
    let third_character = content.width(0) + content.width(content.width(0));
    find_paths(content)
        .last()
        .is_some_and(|path| path.end == content.len())
        && content.find(third_character, "\\\\").is_none()
}

pub fn follows_drive(content: Text, at: usize) -> bool {
    if at < 2 || content.before(at) != b':' || !content.byte(at - 2).is_ascii_alphabetic() {
        return false;
    }
    if content.before(at - 2).is_ascii_alphanumeric() && !content.has_before(at - 2, "\\n") {
        return false;
    }
    // In `for x in y:\n` and `Q:\nWhy`, the colon ends a line.
    let escape = content.byte(at + 1);
    if escape == b'n' && !content.byte(at + 2).is_ascii_lowercase() {
        return false;
    }
    at == 2 || content.byte(at - 2).is_ascii_uppercase() || !b"nrt".contains(&escape)
}

fn starts_share(content: Text, at: usize) -> bool {
    if !content.has(at, "\\\\") || !(at == 0 || b" \"'=(".contains(&content.before(at))) {
        return false;
    }
    let server = at + 2;
    let end = match content.rest(server) {
        [b'?' | b'.', b'\\', ..] => server + 1,
        _ => match content.run_end(server, |b| {
            b.is_ascii_alphanumeric() || b"_.$-".contains(&b)
        }) {
            end if end >= server + 2 => end,
            _ => return false,
        },
    };
    content.byte(end) == b'\\' && is_word(content.byte(end + 1))
}

fn relative_path(content: Text, at: usize, end: usize) -> Option<Path> {
    let start = content.run_start(at, in_name);
    let (head, rest) = (content.slice(start, at), Text(content.slice(at, end)));
    if head.is_empty() || rest.contains("\\\\") || content.before(start) == b'\\' {
        return None;
    }
    let folders = (0..rest.len())
        .filter(|&at| starts_folder(rest, at))
        .count();
    if is_anchor(head) {
        return (folders > 0).then_some(Path {
            start: at,
            end,
            anchored: true,
        });
    }
    let named = has_extension(rest) || rest.before(rest.len()) == b'\\';
    (folders + usize::from(named) >= 2).then_some(Path {
        start: at,
        end,
        anchored: start == 0,
    })
}

/// A first name that only a path has.
pub fn is_anchor(name: &[u8]) -> bool {
    matches!(name, b"." | b".." | b"~" | [b'%', .., b'%'])
}

fn starts_folder(path: Text, at: usize) -> bool {
    match path.rest(at) {
        [b'\\', b'b' | b'f' | b'n' | b'r' | b't', ..] => false,
        [b'\\', b'u', ..] => path.hex(at + 2, 4).is_none(),
        [b'\\', first, ..] => is_word(*first),
        _ => false,
    }
}

pub fn has_extension(name: Text) -> bool {
    let letters = name.run_start(name.len(), |byte| byte.is_ascii_alphabetic());
    (1..=4).contains(&(name.len() - letters))
        && matches!(name.slice(0, letters), [.., stem, b'.'] if !b"\\.".contains(stem))
}

/// Whether the `\n` at an offset in a path reads as well as a line break after the path.
pub fn could_end_before(content: Text, at: usize) -> bool {
    let folder = content.slice(content.run_start(at, |byte| byte != b'\\'), at);
    !content.byte(at + 2).is_ascii_lowercase()
        || folder.iter().filter(|&&byte| byte == b' ').count() >= 3
        || has_extension(Text(folder))
        || (matches!(folder, [.., b' ' | b',' | b'.'])
            && !folder.ends_with(b"..")
            && folder != b".")
}
