//! Samples the structure of JSON text: the first elements of each array, up to a fixed length.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{MAX_FIELDS, Member, Object, Shape};

const MAX_BYTES: usize = 8 << 20;
const MAX_VALUES: usize = 4_000;
const MAX_ELEMENTS: usize = 24;
const MAX_DEPTH: usize = 10;

/// `None` if `text` is not JSON.
pub fn sample(text: &str) -> Option<Shape> {
    let head = &text[..text.floor_char_boundary(MAX_BYTES)];
    let (mut shape, mut progress) = (Shape::default(), Progress::default());
    let sampler = Sampler { shape: &mut shape, progress: &mut progress, depth: 0 };
    match sampler.deserialize(&mut serde_json::Deserializer::from_str(head)) {
        Err(error) if !(progress.stopped_early || (error.is_eof() && head.len() < text.len())) => None,
        _ => Some(shape),
    }
}

#[derive(Default)]
struct Progress {
    values: usize,
    /// Set when the sampler stops early on purpose.
    stopped_early: bool,
}

/// Writes into `shape` incrementally, so that a truncated text still yields a partial shape.
struct Sampler<'a> {
    shape: &'a mut Shape,
    progress: &'a mut Progress,
    depth: usize,
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl Sampler<'_> {
    fn inner<'b>(&'b mut self, shape: &'b mut Shape) -> Sampler<'b> {
        self.progress.values += 1;
        Sampler { shape, progress: self.progress, depth: self.depth + 1 }
    }

    fn has_capacity(&self) -> bool {
        self.depth < MAX_DEPTH && self.progress.values < MAX_VALUES
    }

    fn read_elements<'de, A: SeqAccess<'de>>(
        &mut self,
        mut array: A,
        all: &mut Shape,
    ) -> Result<(), A::Error> {
        for _ in 0..MAX_ELEMENTS {
            if !self.has_capacity() {
                break;
            }
            let mut element = Shape::default();
            let read = array.next_element_seed(self.inner(&mut element));
            // A truncated element would make the fields of the others appear optional.
            if read.is_ok() || *all == Shape::default() {
                all.merge_unpruned(element);
            }
            if read?.is_none() {
                return Ok(());
            }
        }
        if self.depth == 0 {
            self.progress.stopped_early = true;
            return Ok(());
        }
        while array.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }

    fn read_members<'de, A: MapAccess<'de>>(
        &mut self,
        mut map: A,
        object: &mut Object,
    ) -> Result<(), A::Error> {
        while let Some(Key(key)) = map.next_key()? {
            // The outermost keys are worth reading even after a large first member.
            let should_read = (self.has_capacity() || self.depth == 0) && object.members.len() < MAX_FIELDS;
            if !should_read || object.members.iter().any(|member| member.key == key) {
                object.rest.get_or_insert_default();
                map.next_value::<IgnoredAny>()?;
                continue;
            }
            let mut shape = Shape::default();
            let read = map.next_value_seed(self.inner(&mut shape));
            object.members.push(Member { key: key.into_owned(), shape, optional: false });
            read?;
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Sampler<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident($($value:ty)?) => $kind:ident,)*) => {
        $(fn $method<E>(self, $(_: $value)?) -> Result<(), E> {
            self.shape.$kind = true;
            Ok(())
        })*
    };
}

impl<'de> Visitor<'de> for Sampler<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    scalars! {
        visit_unit() => null,
        visit_bool(bool) => boolean,
        visit_i64(i64) => number,
        visit_u64(u64) => number,
        visit_f64(f64) => number,
        visit_str(&str) => string,
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, array: A) -> Result<(), A::Error> {
        let mut element = Shape::default();
        let read = self.read_elements(array, &mut element);
        self.shape.array = Some(Box::new(element));
        read
    }

    fn visit_map<A: MapAccess<'de>>(mut self, map: A) -> Result<(), A::Error> {
        let mut object = Object::default();
        let read = self.read_members(map, &mut object);
        if read.is_err() {
            object.rest.get_or_insert_default();
        }
        self.shape.object = Some(Box::new(object));
        read
    }
}
