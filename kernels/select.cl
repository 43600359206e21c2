{# Narrows `least` and `most`, which are keys of elements, to the key at `rank`. The caller's block
   visits every key as `k`. Each sweep halves the range and then snaps to keys that occur, so
   sweeps are about the logarithm of the number of elements, and never more than a key has bits. #}
% macro select(rank)
    while (least < most) {
        const key middle = least + (most - least) / 2;
        key below = least, above = most;
        int count = 0;
%   set visit
        count += k <= middle;
        below = k <= middle ? max(below, k) : below;
        above = k > middle ? min(above, k) : above;
%   endset
{{ caller(visit) }}
        if (count > {{ rank }}) most = below;
        else least = above;
    }
% endmacro
