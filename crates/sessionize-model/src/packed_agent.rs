//! A short form of a user agent. The agent is half of a session's bytes, and nearly all of it is
//! stock phrases; packed, it takes a sixth of the room in memory, in spills and in saved state.
//!
//! A byte below `0x80` stands for itself, `0xFF` for the byte after it, and any other for a phrase.

const FIRST_PHRASE: u8 = 0x80;
const LITERAL: u8 = 0xFF;

/// Saved state depends on these and their order: only append. The first that fits is taken.
const PHRASES: [&[u8]; 32] = [
    b"Mozilla/5.0 (Windows NT 10.0; Win64; x64",
    b"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7",
    b"Mozilla/5.0 (Macintosh; Intel Mac OS X ",
    b"Mozilla/5.0 (iPhone; CPU iPhone OS ",
    b"Mozilla/5.0 (iPad; CPU OS ",
    b"Mozilla/5.0 (Linux; Android ",
    b"Mozilla/5.0 (X11; Linux x86_64",
    b"Mozilla/5.0 (Windows NT ",
    b"Mozilla/5.0 (compatible; ",
    b"Mozilla/5.0 (",
    b") AppleWebKit/537.36 (KHTML, like Gecko) Chrome/",
    b") AppleWebKit/537.36 (KHTML, like Gecko) ",
    b") AppleWebKit/605.1.15 (KHTML, like Gecko) Version/",
    b") AppleWebKit/605.1.15 (KHTML, like Gecko) ",
    b" AppleWebKit/",
    b" (KHTML, like Gecko",
    b" like Mac OS X",
    b".0.0.0",
    b" Mobile Safari/537.36",
    b" Safari/537.36",
    b" Mobile/15E148 Safari/604.1",
    b" Mobile/15E148",
    b" Safari/605.1.15",
    b".0) Gecko/20100101 Firefox/",
    b"; rv:",
    b"Chrome/",
    b" Safari/",
    b"compatible; ",
    b"Googlebot/2.1; +http://www.google.com/bot.html)",
    b"bingbot/2.0; +http://www.bing.com/bingbot.htm)",
    b"; +https://",
    b"; +http://",
];

/// Appends the short form of `agent`.
pub fn pack(mut agent: &[u8], out: &mut Vec<u8>) {
    while let [first, rest @ ..] = agent {
        let fits = |phrase: &&[u8]| phrase[0] == *first && agent.starts_with(phrase);
        if let Some(number) = PHRASES.iter().position(fits) {
            out.push(FIRST_PHRASE + number as u8);
            agent = &agent[PHRASES[number].len()..];
            continue;
        }
        if *first >= FIRST_PHRASE {
            out.push(LITERAL);
        }
        out.push(*first);
        agent = rest;
    }
}

/// Replaces the contents of `out` with the agent that `packed` stands for.
pub fn unpack(packed: &[u8], out: &mut Vec<u8>) {
    out.clear();
    let mut bytes = packed.iter();
    while let Some(&byte) = bytes.next() {
        match byte.checked_sub(FIRST_PHRASE).map(|number| PHRASES.get(usize::from(number))) {
            None => out.push(byte),
            Some(Some(phrase)) => out.extend_from_slice(phrase),
            Some(None) => out.extend(bytes.next()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_agent_comes_back(pieces: Vec<(u8, u8, bool)>) {
            let mut agent = Vec::new();
            for (byte, phrase, is_cut) in pieces {
                let phrase = PHRASES[usize::from(phrase) % PHRASES.len()];
                agent.extend([byte].iter().chain(&phrase[..phrase.len() - usize::from(is_cut)]));
            }
            let (mut packed, mut unpacked) = (Vec::new(), vec![1]);
            pack(&agent, &mut packed);
            unpack(&packed, &mut unpacked);
            prop_assert_eq!(unpacked, agent);
        }
    }
}
