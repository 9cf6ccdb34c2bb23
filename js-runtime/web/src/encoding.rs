//! Text encodings, as the Encoding standard defines them.

use std::cell::RefCell;

use encoding_rs::{DecoderResult, Encoding, REPLACEMENT};
use glue::{Bytes, Exports, NewBytes, Text};
use rquickjs::{Ctx, Function, Result, TypedArray};

pub fn define<'js>(exports: &Exports<'js>) -> Result<()> {
    exports.function("encodeUtf8", |ctx: Ctx<'js>, text: Text| TypedArray::<u8>::new_copy(ctx, text.as_bytes()))?;
    exports.function("encodeUtf8Prefix", |text: Text, most_bytes: usize| {
        NewBytes(text[..text.floor_char_boundary(most_bytes)].into())
    })?;
    exports.function("utf8Length", |text: Text| text.len())?;
    exports.function("decodeUtf8", |ctx: Ctx<'js>, bytes: Bytes| {
        rquickjs::String::from_str(ctx, &encoding_rs::UTF_8.decode_without_bom_handling(&bytes).0)
    })?;
    exports.function("decodeLatin1", |bytes: Bytes| encoding_rs::mem::decode_latin1(&bytes).into_owned())?;
    exports.function("encodingName", |label: Text| encoding(&label).map(|found| found.name().to_ascii_lowercase()))?;
    exports.function("createDecoder", create_decoder)
}

fn encoding(label: &str) -> Option<&'static Encoding> {
    Encoding::for_label(label.as_bytes()).filter(|&found| found != REPLACEMENT)
}

/// Returns a function that decodes one text piece by piece. It returns nothing for invalid bytes if `is_fatal`.
fn create_decoder<'js>(ctx: Ctx<'js>, label: Text, is_fatal: bool, keeps_bom: bool) -> Result<Option<Function<'js>>> {
    let Some(encoding) = encoding(&label) else { return Ok(None) };
    let start = move || {
        if keeps_bom { encoding.new_decoder_without_bom_handling() } else { encoding.new_decoder_with_bom_removal() }
    };
    let decoder = RefCell::new(start());
    let decode = move |bytes: Bytes, is_last: bool| {
        let decoder = &mut *decoder.borrow_mut();
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len())?);
        let is_valid = if is_fatal {
            decoder.decode_to_string_without_replacement(&bytes, &mut text, is_last).0 == DecoderResult::InputEmpty
        } else {
            _ = decoder.decode_to_string(&bytes, &mut text, is_last);
            true
        };
        if is_last || !is_valid {
            *decoder = start();
        }
        is_valid.then_some(text)
    };
    Function::new(ctx, decode).map(Some)
}
