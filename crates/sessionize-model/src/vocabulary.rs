//! Enums whose variants are the words of a column.

/// A closed list of words.
pub(crate) trait Vocabulary: Copy {
    const WORDS: &[&str];

    /// The place of this one in [`WORDS`](Self::WORDS).
    fn index(self) -> usize;
}

/// Declares an enum, with the word that stands for each variant.
macro_rules! vocabulary {
    (
        $(#[$attribute:meta])*
        $visibility:vis enum $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $name { $($(#[$doc])* $variant,)+ }

        impl $crate::vocabulary::Vocabulary for $name {
            const WORDS: &[&str] = &[$($word),+];

            #[inline]
            fn index(self) -> usize {
                self as usize
            }
        }

        #[allow(dead_code, reason = "a private list may be read only through its column")]
        impl $name {
            /// The word that the tables have for it.
            $visibility fn as_str(self) -> &'static str {
                <Self as $crate::vocabulary::Vocabulary>::WORDS[self as usize]
            }

            /// The one that `word` stands for.
            $visibility fn named(word: &str) -> Option<Self> {
                [$(Self::$variant),+].into_iter().find(|one| one.as_str() == word)
            }
        }
    };
}
pub(crate) use vocabulary;
