//! Caches the key sequences of one JSON text in a trie. Records repeat them, so a key is matched by its bytes
//! without hashing, and an object reuses the QuickJS shape of the first object with the same keys.

#![expect(unsafe_code, reason = "QuickJS has no public way to make an object from a shape")]

use rquickjs::qjs::{self, JSAtom, JSContext, JSValue};

/// Objects used as maps never repeat their keys. These limits bound the work spent on them.
const MAX_NODES: usize = 8192;
const MAX_BRANCHES: usize = 32;
const MAX_KEYS: usize = 200;

/// A sequence of distinct keys.
pub type Path = usize;
pub const EMPTY: Path = 0;

struct Node<'text> {
    /// The last key as it is written, with its quotes.
    literal: &'text [u8],
    atom: JSAtom,
    parent: Path,
    /// `EMPTY` ends these lists.
    first_child: Path,
    next_sibling: Path,
    /// An object with exactly these keys. No script can change it while the text is being read.
    template: Option<JSValue>,
}

/// The start of QuickJS's `JSObject`.
#[repr(C)]
struct ObjectHead {
    link: [usize; 2],
    flags_and_class: u32,
    /// Its reference count is the word before it.
    shape: *mut i32,
    properties: *mut JSValue,
}

pub struct Shapes<'text> {
    ctx: *mut JSContext,
    nodes: Vec<Node<'text>>,
}

impl<'text> Shapes<'text> {
    /// # Safety
    /// `ctx` outlives this, and runs no script meanwhile.
    pub unsafe fn new(ctx: *mut JSContext) -> Self {
        // SAFETY: the context is live.
        let template = Some(unsafe { qjs::JS_NewObject(ctx) });
        let mut nodes = Vec::with_capacity(16);
        nodes.push(Node {
            literal: &[],
            atom: 0,
            parent: EMPTY,
            first_child: EMPTY,
            next_sibling: EMPTY,
            template,
        });
        Self { ctx, nodes }
    }

    fn iterate_paths(&self, first: Path, next: impl Fn(&Node<'text>) -> Path) -> impl Iterator<Item = Path> {
        std::iter::successors(Some(first), move |&path| Some(next(&self.nodes[path])))
            .take_while(|&path| path != EMPTY)
    }

    /// If `text` starts with a key that has followed `path` before, returns the extended path, the key and
    /// its length.
    #[inline]
    pub fn follow(&self, path: Path, text: &[u8]) -> Option<(Path, JSAtom, usize)> {
        let mut child = self.nodes[path].first_child;
        while child != EMPTY {
            let node = &self.nodes[child];
            // Keys are short, and libc's `memcmp` is no faster than this.
            if text.len() >= node.literal.len() && node.literal.iter().zip(text).all(|(a, b)| a == b) {
                return Some((child, node.atom, node.literal.len()));
            }
            child = node.next_sibling;
        }
        None
    }

    /// Adds a key after `path`, unless it repeats one or a bound is reached.
    pub fn extend(&mut self, path: Path, literal: &'text [u8], atom: JSAtom) -> Option<Path> {
        let (next_sibling, added) = (self.nodes[path].first_child, self.nodes.len());
        let is_invalid =
            |(count, earlier): (usize, Path)| count >= MAX_KEYS || self.nodes[earlier].atom == atom;
        if added >= MAX_NODES
            || self.iterate_paths(next_sibling, |node| node.next_sibling).count() >= MAX_BRANCHES
            || self.iterate_paths(path, |node| node.parent).enumerate().any(is_invalid)
        {
            return None;
        }
        self.nodes.push(Node {
            literal,
            atom,
            parent: path,
            first_child: EMPTY,
            next_sibling,
            template: None,
        });
        self.nodes[path].first_child = added;
        Some(added)
    }

    /// Makes an object, which takes over `values`.
    ///
    /// # Safety
    /// The atoms and values are live and as many, and `path`, if given, is the sequence of `keys`.
    #[inline]
    pub unsafe fn create_object(
        &mut self,
        path: Option<Path>,
        keys: &[JSAtom],
        values: &[JSValue],
    ) -> JSValue {
        // SAFETY: allocation cannot fail. The template has these keys as plain properties in this
        // order, so its shape describes `values`. The empty shape that is let go stays alive in
        // the template of `EMPTY`.
        unsafe {
            let object = qjs::JS_NewObject(self.ctx);
            let template = path.map(|path| &mut self.nodes[path].template);
            if let Some(&mut Some(template)) = template {
                let from = &*qjs::JS_VALUE_GET_PTR(template).cast::<ObjectHead>();
                let to = &mut *qjs::JS_VALUE_GET_PTR(object).cast::<ObjectHead>();
                *from.shape.sub(1) += 1;
                *to.shape.sub(1) -= 1;
                to.shape = from.shape;
                let capacity_bytes = qjs::js_malloc_usable_size(self.ctx, from.properties.cast());
                to.properties = qjs::js_realloc(self.ctx, to.properties.cast(), capacity_bytes).cast();
                for (index, &value) in values.iter().enumerate() {
                    // Volatile, or this becomes `memory.copy`, which is slow for a few words.
                    to.properties.add(index).write_volatile(value);
                }
                return object;
            }
            for (&key, &value) in keys.iter().zip(values) {
                qjs::JS_DefinePropertyValue(self.ctx, object, key, value, qjs::JS_PROP_C_W_E as _);
            }
            if let Some(template) = template {
                *template = Some(qjs::JS_DupValue(self.ctx, object));
            }
            object
        }
    }
}

impl Drop for Shapes<'_> {
    fn drop(&mut self) {
        for template in self.nodes.iter().filter_map(|node| node.template) {
            // SAFETY: each template holds one reference.
            unsafe { qjs::JS_FreeValue(self.ctx, template) };
        }
    }
}
