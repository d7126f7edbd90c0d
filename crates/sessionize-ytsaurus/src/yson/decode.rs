//! The two decoders: known columns with no allocation, and any YSON as a tree.

use super::Malformed;
use super::lexer::{Lexer, Scalar, Start};

/// The values of a map's keys `names`: an entity where one is missing, and `None` where it is a
/// list or a map. Other keys and all attributes are only checked. Of equal keys, the last counts.
///
/// Keys in the order of `names` are the fastest.
#[inline]
pub fn columns<'a, const N: usize>(
    record: &'a [u8],
    names: &[&str; N],
    scratch: &'a mut Vec<u8>,
) -> Result<[Option<Scalar<'a>>; N], Malformed> {
    let mut lexer = Lexer::new(record, scratch);
    if lexer.eat(b'<') {
        skip_pairs(&mut lexer, b'>')?;
    }
    if !lexer.eat(b'{') {
        return Err(Malformed);
    }
    let (mut cells, mut expected) = ([Some(Scalar::Entity); N], 0);
    lexer.items(b'}', |lexer| {
        let key = lexer.key()?;
        let cell = match lexer.start()? {
            Start::Scalar(scalar) => Some(scalar),
            start => skip(lexer, start)?,
        };
        let column = match names.get(expected) {
            Some(name) if name.as_bytes() == key => Some(expected),
            _ => names.iter().position(|name| name.as_bytes() == key),
        };
        if let Some(column) = column {
            (cells[column], expected) = (cell, column + 1);
        }
        Ok(())
    })?;
    lexer.finish().map(|()| cells)
}

/// Passes over the value that `start` began, and returns it if it is a scalar.
fn skip<'a>(lexer: &mut Lexer<'a>, start: Start<'a>) -> Result<Option<Scalar<'a>>, Malformed> {
    match start {
        Start::Scalar(scalar) => Ok(Some(scalar)),
        Start::List => lexer.items(b']', skip_next).map(|()| None),
        Start::Map => skip_pairs(lexer, b'}').map(|()| None),
        Start::Attributes => match skip_pairs(lexer, b'>').and_then(|()| lexer.start())? {
            Start::Attributes => Err(Malformed),
            start => skip(lexer, start),
        },
    }
}

fn skip_next(lexer: &mut Lexer<'_>) -> Result<(), Malformed> {
    let start = lexer.start()?;
    skip(lexer, start).map(drop)
}

fn skip_pairs(lexer: &mut Lexer<'_>, close: u8) -> Result<(), Malformed> {
    lexer.items(close, |lexer| lexer.key().and_then(|_| skip_next(lexer)))
}

type Pairs<'a> = Vec<(&'a [u8], Value<'a>)>;

/// Any YSON value. `Display` writes it as text.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// A scalar.
    Scalar(Scalar<'a>),
    /// A list.
    List(Vec<Value<'a>>),
    /// Keys and values, in the order of the record.
    Map(Pairs<'a>),
    /// Attributes, and a value that has none of its own.
    Attributed(Pairs<'a>, Box<Value<'a>>),
}

impl<'a> Value<'a> {
    /// Decodes one record. Strings that have escapes are kept in `scratch`.
    pub fn parse(record: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<Self, Malformed> {
        let mut lexer = Lexer::new(record, scratch);
        let value = Self::read(&mut lexer)?;
        lexer.finish().map(|()| value)
    }

    /// What [`columns()`] gives for the same record.
    pub fn columns<const N: usize>(
        &self,
        names: &[&str; N],
    ) -> Result<[Option<Scalar<'a>>; N], Malformed> {
        let Self::Map(pairs) = self.without_attributes() else { return Err(Malformed) };
        Ok(names.map(|name| match pairs.iter().rfind(|(key, _)| *key == name.as_bytes()) {
            Some((_, value)) => match value.without_attributes() {
                Self::Scalar(scalar) => Some(*scalar),
                _ => None,
            },
            None => Some(Scalar::Entity),
        }))
    }

    fn without_attributes(&self) -> &Self {
        if let Self::Attributed(_, value) = self { value } else { self }
    }

    fn read(lexer: &mut Lexer<'a>) -> Result<Self, Malformed> {
        Ok(match lexer.start()? {
            Start::Scalar(scalar) => Self::Scalar(scalar),
            Start::List => {
                let mut items = Vec::new();
                lexer.items(b']', |lexer| Self::read(lexer).map(|item| items.push(item)))?;
                Self::List(items)
            }
            Start::Map => Self::Map(Self::read_pairs(lexer, b'}')?),
            Start::Attributes => {
                let attributes = Self::read_pairs(lexer, b'>')?;
                if lexer.eat(b'<') {
                    return Err(Malformed);
                }
                Self::Attributed(attributes, Box::new(Self::read(lexer)?))
            }
        })
    }

    fn read_pairs(lexer: &mut Lexer<'a>, close: u8) -> Result<Pairs<'a>, Malformed> {
        let mut pairs = Vec::new();
        lexer.items(close, |lexer| {
            pairs.push((lexer.key()?, Self::read(lexer)?));
            Ok(())
        })?;
        Ok(pairs)
    }
}
