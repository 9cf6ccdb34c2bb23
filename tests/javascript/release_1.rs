//! What edition 1 keeps of release 1's engine, beyond the standards. Each right value is what that engine gave.

use super::*;

async fn evaluate(expression: &str) -> Value {
    let source =
        format!("export default handler((ctx) => ctx.step('s', async () => {expression}, {{ attempts: 1 }}));");
    output(&project(1, &source, ""), &[]).await
}

#[tokio::test]
async fn sort_compares_the_same_pairs() {
    let shuffles = "[9, 20].map((length) => {
        let [seed, calls] = [length * 77, 0];
        const random = () => (calls++, seed = seed * 48271 % 2147483647) / 2147483647;
        return [Array.from({ length }, (_, at) => at).sort(() => random() - 0.5).join(), calls];
    })";
    let right = json!([["2,3,0,1,5,6,4,7,8", 12], ["9,10,11,5,8,14,0,2,4,1,6,13,12,7,3,15,16,17,18,19", 45]]);
    assert_eq!(evaluate(shuffles).await, right);
}

#[tokio::test]
async fn loose_code_still_works() {
    let loose = "{
        const target = new EventTarget();
        target.addEventListener('x', () => { throw new Error('only logged'); });
        target.dispatchEvent(new Event('x'));
        queueMicrotask(() => { throw new Error('only logged'); });
        clearTimeout(setTimeout(undefined, 5));
        addEventListener('unhandledrejection', () => {});
        await new Promise((resolve) => setTimeout(resolve, 1));
        BigInt.prototype.toJSON = function () { return String(this); };
        return [new Request('http://a.example', { method: 'patch', headers: null }).method, String(new Date(0)), 5n];
    }";
    assert_eq!(evaluate(loose).await, json!(["PATCH", "Thu Jan 01 1970 00:00:00 GMT+0000 (UTC)", "5"]));
}
