//! What a bot comes for.

/// What a bot comes for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum BotCategory {
    /// A search engine's crawler.
    Search,
    /// A crawler that gathers text or images for AI models.
    AiTraining,
    /// A crawler that builds the index of an AI search.
    AiSearch,
    /// An AI assistant that fetches a page because someone asked it to.
    AiUser,
    /// A crawler for search optimisation or marketing.
    Seo,
    /// A health check, or a monitor of uptime or speed.
    Monitor,
    /// A feed reader.
    Feed,
    /// A fetch for a link's preview, as by a chat service or a fediverse server.
    Preview,
    /// An HTTP library, a command-line client or a scripted browser.
    Library,
    /// A security scanner.
    Scanner,
    /// Any other bot, such as an archive's or an advertiser's.
    Other,
}

impl BotCategory {
    const ALL: [Self; 11] = [
        Self::Search,
        Self::AiTraining,
        Self::AiSearch,
        Self::AiUser,
        Self::Seo,
        Self::Monitor,
        Self::Feed,
        Self::Preview,
        Self::Library,
        Self::Scanner,
        Self::Other,
    ];

    /// The category in snake case, such as `ai_training`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Search => "search",
            Self::AiTraining => "ai_training",
            Self::AiSearch => "ai_search",
            Self::AiUser => "ai_user",
            Self::Seo => "seo",
            Self::Monitor => "monitor",
            Self::Feed => "feed",
            Self::Preview => "preview",
            Self::Library => "library",
            Self::Scanner => "scanner",
            Self::Other => "other",
        }
    }

    pub(super) fn named(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|category| category.as_str() == word)
    }
}
