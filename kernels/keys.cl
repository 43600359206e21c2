// Keys are unsigned integers that sort as the elements do. Every NaN has the greatest key.
% set wide = lanes if lanes is defined else ""
typedef {{ key }}{{ wide }} key;
#define LAST_KEY ((key)(({{ key }})~0ul))
#define SIGN_BIT ((key)(({{ key }})(1ul << (8 * sizeof({{ key }}) - 1))))

% if kind == "f"
static key to_key({{ item }}{{ wide }} x) {
    const key bits = as_{{ key }}{{ wide }}(x);
    return isnan(x) ? LAST_KEY : bits >= SIGN_BIT ? ~bits : bits | SIGN_BIT;
}
static {{ item }}{{ wide }} from_key(key k) { return as_{{ item }}{{ wide }}(k >= SIGN_BIT ? k ^ SIGN_BIT : ~k); }
#define IS_NAN(k) ((k) == LAST_KEY)
% else
%   set flip = " ^ SIGN_BIT" if kind == "i" else ""
static key to_key({{ item }}{{ wide }} x) { return as_{{ key }}{{ wide }}(x){{ flip }}; }
static {{ item }}{{ wide }} from_key(key k) { return as_{{ item }}{{ wide }}((key)(k{{ flip }})); }
#define IS_NAN(k) 0
% endif
