// What the manual's snippets take as given.

interface Order {
  cents: number;
}
interface Approval {
  approved: boolean;
}
declare const order: Order;
declare const user: string;
declare const batches: number[][];
declare function charge(order: Order, key: string): Promise<{ id: string }>;
declare function refund(paid: { id: string }, key: string): Promise<string>;
declare function ship(order: Order, key: string): Promise<string>;
declare function saveInvoice(order: Order, key: string): Promise<number>;
declare function check(order: Order): Promise<void>;
declare function openCheckout(url: string): Promise<void>;
declare const model: string;
declare const process: { env: Record<string, string | undefined> };
declare function load(batch: number[], signal: AbortSignal): Promise<number>;
declare function hasSignature(headers: Record<string, string>, body: string | null, key: string): boolean;
declare function updateSubscription(plan: string, key: string): Promise<void>;
declare function test(name: string, body: () => unknown): void;
declare function expect(value: unknown): Record<"toBe" | "toEqual", (wanted: unknown) => void>;
