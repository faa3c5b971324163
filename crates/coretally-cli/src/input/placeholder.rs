//! `{threads}` in a program's arguments, which stands for the value of `--threads`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

const PLACEHOLDER: &str = "{threads}";

pub(crate) fn is_in<'a>(words: impl IntoIterator<Item = &'a OsString>) -> bool {
    let mut words = words.into_iter();
    words.any(|word| word.to_string_lossy().contains(PLACEHOLDER))
}

/// Replaces it, if there is a number. An argument need not be UTF-8.
pub(crate) fn fill_in(word: &OsStr, threads: Option<usize>) -> OsString {
    let Some(threads) = threads.map(|threads| threads.to_string()) else {
        return word.into();
    };
    let mut filled = Vec::new();
    for chunk in word.as_bytes().utf8_chunks() {
        filled.extend(chunk.valid().replace(PLACEHOLDER, &threads).bytes());
        filled.extend(chunk.invalid());
    }
    OsString::from_vec(filled)
}
