//! The markers of reasoning and of a turn's end. The caller has the table, and hands it over once.

use std::sync::OnceLock;

use super::text::Text;

const LONGEST_AFFIX: usize = 16;

static TABLE: OnceLock<Table> = OnceLock::new();

pub struct Markers {
    /// Names of tags around reasoning. Case is ignored, and a vendor may add a prefix or suffix.
    pub tags: Vec<String>,
    /// Other openers of reasoning, with their closers.
    pub pairs: Vec<(String, String)>,
    /// Those closers that end reasoning without an opener too.
    pub lone: Vec<String>,
    /// What ends a turn.
    pub ends: Vec<String>,
}

struct Table {
    markers: Markers,
    /// Whether a byte may be the first of a marker, and whether it may be the second of an end.
    first: [bool; 256],
    second: [bool; 256],
}

/// Later calls change nothing. Before the first, no text holds a marker.
pub fn set_markers(markers: Markers) {
    let (mut first, mut second) = ([false; 256], [false; 256]);
    first[usize::from(b'<')] = true;
    let openers = markers.pairs.iter().map(|pair| &pair.0);
    for marker in openers.chain(&markers.lone).chain(&markers.ends) {
        first[usize::from(Text(marker.as_bytes()).byte(0))] = true;
    }
    for marker in &markers.ends {
        second[usize::from(Text(marker.as_bytes()).byte(1))] = true;
    }
    TABLE.get_or_init(|| Table {
        markers,
        first,
        second,
    });
}

impl Text<'_> {
    #[inline]
    fn markers_at(self, at: usize) -> Option<&'static Markers> {
        let table = TABLE.get()?;
        table.first[usize::from(self.byte(at))].then_some(&table.markers)
    }

    #[inline]
    pub fn may_start_marker(self, at: usize) -> bool {
        self.markers_at(at).is_some()
    }

    /// The end of the opener of reasoning at `at`, and its closer.
    pub fn reasoning_opener(self, at: usize) -> Option<(usize, Vec<u8>)> {
        let markers = self.markers_at(at)?;
        if self.byte(at) == b'<'
            && let Some(end) = self.tag_end(at + 1, markers)
        {
            return Some((end, [b"</", self.slice(at + 1, end)].concat()));
        }
        let (opener, closer) = markers.pairs.iter().find(|pair| self.has(at, &pair.0))?;
        Some((at + opener.len(), closer.as_bytes().to_vec()))
    }

    /// The end of a closer at `at` that ends reasoning even if nothing opened it.
    pub fn lone_closer_end(self, at: usize) -> Option<usize> {
        let markers = self.markers_at(at)?;
        let tag = self.has(at, "</").then(|| self.tag_end(at + 2, markers));
        tag.flatten().or_else(|| self.end_of_any(at, &markers.lone))
    }

    #[inline]
    pub fn end_marker_end(self, at: usize) -> Option<usize> {
        let table = TABLE.get()?;
        let possible = table.second[usize::from(self.byte(at + 1))];
        possible.then(|| self.end_of_any(at, &table.markers.ends))?
    }

    fn end_of_any(self, at: usize, markers: &[String]) -> Option<usize> {
        let marker = markers.iter().find(|marker| self.has(at, marker))?;
        Some(at + marker.len())
    }

    /// `think>`, `mm:think>` or `think:9f3a>`
    fn tag_end(self, at: usize, markers: &Markers) -> Option<usize> {
        let affix_end = |start: usize| {
            let window = Text(self.slice(0, self.len().min(start + LONGEST_AFFIX)));
            window.run_end(start, |byte| byte.is_ascii_alphanumeric())
        };
        let end_after = |start: usize, tag: &String| {
            let mut end = start + tag.len();
            if !self.slice(start, end).eq_ignore_ascii_case(tag.as_bytes()) {
                return None;
            }
            if self.byte(end) == b':' && affix_end(end + 1) > end + 1 {
                end = affix_end(end + 1);
            }
            (self.byte(end) == b'>').then_some(end + 1)
        };
        let named = |start| markers.tags.iter().find_map(|tag| end_after(start, tag));
        let prefix_end = affix_end(at);
        let has_prefix =
            self.byte(at).is_ascii_alphabetic() && b":|_".contains(&self.byte(prefix_end));
        named(at).or_else(|| has_prefix.then(|| named(prefix_end + 1))?)
    }
}
