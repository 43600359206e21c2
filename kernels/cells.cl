{# A wide sum carries its rounding error. Its two kernels must give the same bits, so both use these macros. #}

{# This adds a term, which has an error of its own, to a sum. #}
% macro add(type, sum, error, term, term_error)
        {
            const {{ type }} term = {{ term }}, total = {{ sum }} + term, back = total - {{ sum }};
            {{ error }} += ({{ sum }} - (total - back)) + (term - back) + {{ term_error }};
            {{ sum }} = total;
        }
% endmacro

{# A compiler may keep either of two NaNs that it adds, so all NaNs become the same one. #}
{% macro quotient(divisor) %}isnan(sum) ? NAN : (isinf(sum) ? sum : sum + error) / {{ divisor }}{% endmacro %}
