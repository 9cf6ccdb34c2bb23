//! Compressed replies, and charsets.

use async_compression::Level::Fastest;
use async_compression::tokio::bufread::{BrotliEncoder, DeflateEncoder, GzipEncoder, ZlibEncoder};
use tokio::io::AsyncReadExt;

use super::site::{Site, bodies, exchanges};
use crate::support::*;

const TEXT: &str = r#"{"café": 1}"#;

pub async fn compress(format: &str, plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    match format {
        "gzip" => GzipEncoder::new(plain).read_to_end(&mut packed).await,
        "zlib" => ZlibEncoder::new(plain).read_to_end(&mut packed).await,
        "raw" => DeflateEncoder::new(plain).read_to_end(&mut packed).await,
        _ => BrotliEncoder::with_quality(plain, Fastest).read_to_end(&mut packed).await,
    }
    .unwrap();
    packed
}

/// Four gibibytes of zeros, in some kibibytes.
pub async fn bomb(site: &Site) -> String {
    let members = compress("gzip", &vec![0; MIB]).await.repeat(4096);
    site.page(200, &[("content-encoding", "gzip, br")], compress("br", &members).await)
}

in_every_setup! {
    async fn text_and_json_are_decompressed_in_each_edition(host) {
        let site = Site::new().await;
        let text = TEXT.as_bytes();
        let mut requests = Vec::new();
        for (coding, body) in [
            ("gzip", compress("gzip", text).await),
            ("X-Gzip", [compress("gzip", &text[..6]).await, compress("gzip", &text[6..]).await].concat()),
            ("deflate", compress("zlib", text).await),
            ("deflate", compress("raw", text).await),
            ("br", compress("br", text).await),
            ("gzip, br", compress("br", &compress("gzip", text).await).await),
            ("identity", text.into()),
            ("utf-8", text.into()),
        ] {
            requests.push(json!({"url": site.page(200, &[("content-encoding", coding)], body)}));
        }
        let count = requests.len();
        requests.push(with(requests[0].clone(), json!({"read": "json"})));
        requests.push(with(requests[0].clone(), json!({"method": "HEAD"})));
        requests.push(json!({"url": site.page(200, &[("content-encoding", "br")], "")}));
        requests.push(json!({"url": site.page(400, &[("content-encoding", "br")], compress("br", b"no such item").await)}));
        let expected = [vec![json!(TEXT); count], vec![json!({"café": 1}), json!(""), json!(""), Value::Null]].concat();
        for edition in [1, 2] {
            let results = exchanges(&host, edition, &[&site], json!(requests)).await;
            assert_eq!(bodies(&results), json!(expected), "{results}");
            assert_mentions(&results[count + 3], &["http-400", "no such item"]);
        }
    }

    async fn edition_1_can_still_decompress_for_itself(host) {
        let site = Site::new().await;
        let packed = compress("gzip", b"abc").await;
        let url = site.page(200, &[("content-encoding", "gzip"), ("stepwell-extra", r#"{"url": "forged"}"#)], &packed);
        let asking = json!({"url": url, "read": "bytes", "headers": {"accept-encoding": "gzip"}});
        let mislabelled = site.page(200, &[("content-encoding", "gzip")], "plain text");
        let requests = json!([asking, {"url": url, "read": "bytes"}, {"url": mislabelled}]);

        let old = exchanges(&host, 1, &[&site], requests.clone()).await;
        assert_eq!(bodies(&old), json!([packed, packed, "plain text"]));
        assert_eq!(json!([old[0]["headers"], old[0]["url"]]), json!([["content-encoding", "content-length"], url]));
        let new = exchanges(&host, 2, &[&site], requests).await;
        assert_eq!(bodies(&new), json!([b"abc", b"abc", null]));
        assert_eq!(json!([new[0]["headers"], new[0]["url"], new[2]["error"]]), json!([[], url, "invalid-reply"]));
    }

    async fn a_reply_that_expands_too_far_or_cannot_be_decompressed_fails_by_name(host) {
        let site = Site::new().await;
        let packed = compress("gzip", TEXT.as_bytes()).await;
        let mut corrupt = packed.clone();
        corrupt[packed.len() - 6] ^= 1;
        let zstd = site.page(200, &[("content-encoding", "zstd")], "?");
        let requests = json!([
            {"url": bomb(&site).await},
            {"url": site.page(200, &[("content-encoding", "gzip")], &packed[..packed.len() - 10])},
            {"url": site.page(200, &[("content-encoding", "gzip")], corrupt)},
            {"url": zstd},
            {"url": zstd, "read": "bytes"},
        ]);
        for edition in [1, 2] {
            let results = exchanges(&host, edition, &[&site], requests.clone()).await;
            assert_eq!(errors(&results), json!(["too-large", "http-failed", "invalid-reply", "invalid-reply", null]), "{results}");
            assert_mentions(&results[3], &["zstd"]);
        }
    }
}

in_languages! {
    [rust python]

    async fn text_is_read_in_the_charset_that_it_declares(host) {
        let site = Site::new().await;
        let page = |parameter: &str, body: &[u8]| json!({"url": site.page(200, &[("content-type", &format!("text/plain{parameter}"))], body)});
        let requests = json!([
            page("; charset=ISO-8859-1", b"caf\xe9 \x80"),
            page(r#";a=b;Charset="windows-1251""#, b"\xe4\xe0"),
            page("; charset=Shift_JIS", b"\x93\xfa\x96\x7b"),
            page("; charset=utf-16", b"\xfe\xff\x00\xe9"),
            page("", b"\xc3\xa9\xff"),
            page("; charset=unheard-of", b"\xc3\xa9"),
            page("; charset=utf-16le", b"a\0"),
            page("; charset=iso-2022-jp", b"\x1b$BF|\x1b(B"),
            page("; charset=latin1", b"\xc3\xa9"),
            page("; charset=utf-16le", b"ab"),
            page("; charset=unheard-of", b"\xe9"),
        ]);
        let same = ["café €", "да", "日本", "é", "é\u{fffd}", "é", "a", "日"].map(Value::from);
        for (edition, mislabelled) in [(1, json!(["é", "ab", "\u{fffd}"])), (2, json!(["Ã©", "\u{6261}", null]))] {
            let results = exchanges(&host, edition, &[&site], requests.clone()).await;
            assert_eq!(bodies(&results), json!([&same[..], mislabelled.as_array().unwrap()].concat()), "{results}");
            if edition == 2 {
                assert_mentions(&results[10], &["invalid-reply", "unheard-of"]);
            }
        }
    }
}

#[apply(on_each_store)]
async fn half_read_brotli_replies_hold_up_no_later_one() {
    let (host, site) = (Inside::rust().await, Site::new().await);
    let url = site.page(200, &[("content-encoding", "br")], compress("br", &vec![b'x'; 300_000]).await);
    let settings = json!({"edition": 2, "allow_http": [site.origin], "config": {"url": url}});
    assert_eq!(host.output(&host.quirk("half-reads", settings).await).await, 300_000);
}

parked_and_evicted! {
    in python;

    async fn lines_are_decompressed_and_read_in_their_charset(host) {
        let site = Site::new().await;
        let mut requests = Vec::new();
        for (charset, body) in [("latin1", &b"\xe9\r\nb\n"[..]), ("utf-16le", b"\xe9\0\r\0\n\0b\0\n\0")] {
            let headers = [("content-encoding", "br"), ("content-type", &format!("text/plain; charset={charset}"))];
            requests.push(json!({"url": site.page(200, &headers, compress("br", body).await), "read": "lines"}));
        }
        assert_eq!(bodies(&exchanges(&host, 1, &[&site], json!(requests)).await), json!([["é", "b"], ["é", "b"]]));
    }
}
