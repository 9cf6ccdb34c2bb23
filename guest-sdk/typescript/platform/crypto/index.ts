import { install, installClasses } from "../globals.ts";
import { Crypto, crypto } from "./crypto.ts";
import { CryptoKey } from "./crypto-key.ts";
import { SubtleCrypto } from "./subtle.ts";

installClasses({ Crypto, CryptoKey, SubtleCrypto });
install({ crypto });
