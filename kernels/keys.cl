// Unsigned keys that sort as the elements do. Every NaN has the greatest.
typedef {{ key }} key;
#define LAST_KEY ((key)~(key)0)
#define SIGN_BIT ((key)((key)1 << (8 * sizeof(key) - 1)))

% if kind == "f"
key to_key({{ item }} x) {
    const key bits = as_{{ key }}(x);
    return isnan(x) ? LAST_KEY : bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}
{{ item }} from_key(key k) { return as_{{ item }}(k & SIGN_BIT ? k ^ SIGN_BIT : ~k); }
#define IS_NAN(k) ((k) == LAST_KEY)
% else
key to_key({{ item }} x) { return (key)x{{ " ^ SIGN_BIT" if kind == "i" }}; }
{{ item }} from_key(key k) { return k{{ " ^ SIGN_BIT" if kind == "i" }}; }
#define IS_NAN(k) 0
% endif
